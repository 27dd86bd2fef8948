"""Terminal output. File names, phrases and captions are untrusted, so control characters and markup have no effect."""

import json
import re
import sys
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
PIPE_COLUMNS = 10_000


def escape_text(text: object) -> str:
    """Replace each control character in `text` with its escape sequence."""
    return CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def create_console(stderr: bool = False) -> Console:
    """Create a console that interprets no markup, and wraps lines only on a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else PIPE_COLUMNS
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_note(message: str) -> None:
    print(escape_text(message), file=sys.stderr, flush=True)


def print_warning(message: str) -> None:
    print_note(f"Warning: {message}")


def print_json(model: BaseModel) -> None:
    """Print `model` as one line of ASCII, which decodes the same in every locale."""
    print(json.dumps(model.model_dump(mode="json")), flush=True)


class ProgressBar:
    """One progress bar for several videos. It is drawn only if stderr is a terminal."""

    def __init__(self, video_count: int) -> None:
        self._fractions: dict[Path, float] = {}
        self._progress = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=50)),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # Otherwise piped output would be diverted to the terminal.
            disable=not sys.stderr.isatty(),
        )
        self._task = self._progress.add_task("Starting", total=video_count)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def update_video(self, path: Path, processed_s: float, duration_s: float | None) -> None:
        """Record the progress of one video. Small steps are skipped: a replay reports thousands per second."""
        fraction = min(1.0, processed_s / duration_s) if duration_s else 0.0
        step = fraction - self._fractions.get(path, 0.0)
        if step >= 0.002 or fraction == 1 or path not in self._fractions:
            self._fractions[path] = fraction
            self._progress.update(self._task, advance=step, description=escape_text(path.name))

    def finish_video(self, path: Path) -> None:
        self.update_video(path, 1, 1)

    def set_progress(self, description: str, fraction: float) -> None:
        self._progress.update(self._task, total=1, completed=fraction, description=escape_text(description))
