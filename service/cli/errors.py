"""Reports invalid input as one line on stderr, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from schemas.errors import InputError, VlmError
lazy from service.terminal import escape_text

USAGE_ERROR_STATUS = 2


def exit_with_error(message: str, status: int = USAGE_ERROR_STATUS) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status) from None


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        exit_with_error(str(error))


@contextmanager
def exit_on_batch_error() -> Iterator[None]:
    """Exit on an input, VLM or file error. The message is escaped, since it may quote a file name or a model."""
    try:
        yield
    except (InputError, VlmError) as error:
        exit_with_error(escape_text(error))
    except OSError as error:
        if error.filename is None:
            raise
        exit_with_error(escape_text(f"{error.filename}: {error.strerror}"))
