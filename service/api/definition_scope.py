"""Compiles definitions, and updates their warnings, for the streams that use them."""

from contextlib import suppress
from functools import cached_property
from zoneinfo import ZoneInfo

import anyio
from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from schemas.conditions import build_overlap_warnings
from schemas.definitions import Definitions, Lists
from schemas.rules import Rules
from schemas.storage import Store
from schemas.tasks import Overlaps, OverlapsRequest
from service.api.task_client import run_task
from service.parsing.conditions import compile_definitions, update_geometry_warnings

OVERLAP_TIMEOUT_S = 5.0
MAX_CHECKED_ENTRIES = 50
"""Longer lists would occupy a worker's task thread for minutes, so they are checked only when their model is built."""


class DefinitionScope:
    """One stream, or all streams that use the global definitions if `stream_id` is None."""

    def __init__(self, store: Store, stream_id: str | None = None) -> None:
        self._store = store
        self.stream_id = stream_id

    def compile_lists(self, lists: Lists, timezone: ZoneInfo) -> Definitions:
        rules = self._stream_rules[0] if self.stream_id and self._stream_rules else None
        return self.update_warnings(compile_definitions(lists, timezone, rules))

    def update_warnings[Result: Definitions](self, definitions: Result) -> Result:
        """Make the warnings follow the current overlaps, regions and lines. Streams are read only if necessary."""
        warnings = [warning for warning in definitions.warnings if warning.code != "overlaps_normal"]
        warnings += build_overlap_warnings(self._store.overlaps.get(definitions))
        definitions = definitions.model_copy(update={"warnings": warnings})
        if not any(conditions.region or conditions.line for conditions in definitions.conditions.values()):
            return definitions
        return update_geometry_warnings(definitions, self._stream_rules)

    async def check_overlaps[Result: Definitions](self, definitions: Result) -> Result:
        """Have a watch worker check for overlaps, and update the warnings. If none does so in time, they come later."""
        if definitions.normal and 0 < len(definitions.abnormal) <= MAX_CHECKED_ENTRIES - len(definitions.normal):
            workers = await run_in_threadpool(self._store.workers.list_alive, "watch")
            if any(worker.ready for worker in workers):
                # The worker reports a model that it cannot build in /readyz.
                with anyio.move_on_after(OVERLAP_TIMEOUT_S), suppress(HTTPException):
                    await run_task(self._store, OverlapsRequest(definitions=definitions), Overlaps)
        return await run_in_threadpool(self.update_warnings, definitions)

    @cached_property
    def _stream_rules(self) -> list[Rules]:
        if self.stream_id:
            return [stream.rules] if (stream := self._store.streams.get(self.stream_id)) else []
        overridden_ids = self._store.definitions.list_overridden_ids()
        streams = [stream for stream in self._store.streams.list_all() if stream.id not in overridden_ids]
        # An old upload without the region must not keep a warning alive once every camera has it.
        return [
            stream.rules for stream in streams if stream.kind == "camera" or stream.rules.regions or stream.rules.lines
        ]
