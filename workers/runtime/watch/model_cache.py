"""Builds detection models in the background, and serves the previous ones meanwhile."""

import logging
from collections.abc import Collection
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from math import inf

from schemas.definitions import Definitions
from schemas.graphs import Graph
from schemas.profiles import Profile
from workers.detection.detection_model import DetectionModel
from workers.inference.protocols import Encoder
from workers.pipeline.model_builder import build_detection_model
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat

log = logging.getLogger(__name__)

GLOBAL_SCOPE = ""
BUILD_RETRY_S = 30.0


@dataclass(frozen=True)
class ModelInputs:
    """Two instances are equal if they give the same model."""

    definitions_version: int
    graphs_revision: int
    profile_revision: int
    definitions: Definitions = field(compare=False)
    graphs: list[Graph] = field(compare=False)
    profile: Profile | None = field(compare=False)


@dataclass
class _Entry:
    model: DetectionModel | None = None
    model_inputs: ModelInputs | None = None
    build: Future[DetectionModel] | None = None
    build_inputs: ModelInputs | None = None
    retry_time: float = -inf


class ModelCache:
    """Holds one model for each scope: `GLOBAL_SCOPE`, or the id of a stream with its own definitions.

    A scope has one build at a time, so that repeated edits do not occupy every thread. It is not thread-safe.
    """

    def __init__(self, encoder: Encoder, executor: Executor, heartbeat: Heartbeat, clock: Clock) -> None:
        self._encoder = encoder
        self._executor = executor
        self._heartbeat = heartbeat
        self._clock = clock
        self._entries: dict[str, _Entry] = {}

    def get_model(self, scope: str, inputs: ModelInputs | None = None) -> DetectionModel | None:
        """Return the newest model of `scope`. With `inputs`, return it only if it was built from them."""
        entry = self._entries.get(scope)
        return entry.model if entry and inputs in (None, entry.model_inputs) else None

    def request_model(self, scope: str, inputs: ModelInputs) -> Future[DetectionModel] | None:
        """Start a build if one is necessary and possible. Return the scope's build, if it has one."""
        entry = self._entries.setdefault(scope, _Entry())
        is_retry_delayed = inputs == entry.build_inputs and self._clock.monotonic() < entry.retry_time
        if inputs != entry.model_inputs and entry.build is None and not is_retry_delayed:
            arguments = self._encoder, inputs.definitions, inputs.graphs, inputs.profile
            entry.build, entry.build_inputs = self._executor.submit(build_detection_model, *arguments), inputs
        return entry.build

    def collect_models(self) -> bool:
        """Take the results of the finished builds. Return whether a model changed."""
        has_changed = False
        for scope, entry in self._entries.items():
            if entry.build is None or not entry.build.done():
                continue
            build, entry.build, problem = entry.build, None, None
            if error := build.exception():
                log.debug("Could not build the model of scope %r", scope, exc_info=error)
                entry.retry_time = self._clock.monotonic() + BUILD_RETRY_S
                subject = f"The definitions of stream {scope}" if scope else "The global definitions"
                problem = f"{subject} are not in use, because their model failed: {type(error).__name__}: {error}"
            else:
                entry.model, entry.model_inputs, has_changed = build.result(), entry.build_inputs, True
            self._heartbeat.report_problem(f"model/{scope}", problem, 2 * BUILD_RETRY_S)
        return has_changed

    def retain_scopes(self, scopes: Collection[str]) -> None:
        self._entries = {scope: entry for scope, entry in self._entries.items() if scope in scopes}
