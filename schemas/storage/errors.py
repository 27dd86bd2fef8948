"""Storage errors."""

from schemas.errors import InputError


class ConflictError(InputError):
    """The write conflicts with the stored state."""


class StaleVersionError(ConflictError):
    """The record has changed since the writer read it."""


class DiskFullError(OSError):
    def __init__(self) -> None:
        super().__init__("the disk is nearly full, and the remaining space is reserved for alerts")


class UnavailableError(RuntimeError):
    """A dependency is unavailable. The message names it, and is safe to show to users."""
