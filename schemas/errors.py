"""Errors whose messages name the cause and are safe to show to users."""


class InputError(ValueError):
    """The user's input is invalid."""


class VlmError(RuntimeError):
    """The vision-language model returned no usable response before the deadline."""
