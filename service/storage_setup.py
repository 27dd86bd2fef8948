"""Prepares storage at the start of each process of the service."""

from functools import partial
from zoneinfo import ZoneInfo

from schemas.storage import Store
from service.parsing.conditions import compile_definitions


def initialize_storage(store: Store, timezone: ZoneInfo) -> None:
    """Migrate older data. The conditions compiler is passed in from here, because `schemas` cannot import it."""
    store.initialize_format()
    store.definitions.migrate_conditions(partial(compile_definitions, timezone=timezone))
