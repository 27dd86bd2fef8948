"""Loads the bundled graph library from the TOML files in data/."""

import tomllib
from functools import cache
from importlib.resources import files

from schemas.base import Model, UnitInterval
from schemas.graphs import Graph, Precondition
from workers.missionhd.adjacency import build_layered_graph


class LibraryEntry(Model):
    name: str
    aliases: list[str]
    question: str
    motion: UnitInterval = 0.0
    precondition: Precondition | None = None
    lookalikes: list[str]
    cues: dict[str, list[str]]
    """Visible cues, keyed by their implication."""

    @property
    def names(self) -> list[str]:
        return [self.name, *self.aliases]

    @property
    def all_cues(self) -> list[str]:
        return [*cues for cues in self.cues.values()]

    def build_graph(self, label: str) -> Graph:
        fields = self.model_dump(include={"question", "motion", "precondition", "lookalikes"})
        return build_layered_graph(label, self.cues, source="library", **fields)


class Wordings(Model):
    unmatched: list[str]
    """Phrases that mean no class."""
    paraphrases: dict[str, list[str]]
    """By class name."""


@cache
def load_wordings() -> Wordings:
    return Wordings(**tomllib.loads((files("workers.missionhd.library") / "wordings.toml").read_text("utf-8")))


@cache
def load_library() -> tuple[LibraryEntry, ...]:
    paths = sorted((files("workers.missionhd.library") / "data").iterdir(), key=lambda path: path.name)
    tables = [tomllib.loads(path.read_text("utf-8")) for path in paths if path.name.endswith(".toml")]
    return tuple(LibraryEntry(name=name, **fields) for table in tables for name, fields in table.items())
