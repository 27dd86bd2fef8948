"""Definitions: the operator's lists of normal and abnormal phrases."""

import unicodedata
from typing import Self

from pydantic import Field, field_validator, model_validator

from schemas.base import Model, Phrase
from schemas.conditions import ConditionOverrides, Conditions, ConditionWarning
from schemas.limits import MAX_ENTRIES

UNUSUAL = "unusual"
"""The label of footage that deviates from a camera's normal footage without matching a class."""


def normalize_phrase(phrase: str) -> str:
    """Return a comparison key that ignores letter case, spacing and Unicode normalization form."""
    return " ".join(unicodedata.normalize("NFKC", phrase).casefold().split())


class Lists(Model):
    normal: list[Phrase] = Field(default=[], max_length=MAX_ENTRIES)
    abnormal: list[Phrase] = Field(default=[], max_length=MAX_ENTRIES)

    @field_validator("normal", "abnormal")
    @classmethod
    def _remove_duplicates(cls, phrases: list[str]) -> list[str]:
        phrases_by_key: dict[str, str] = {}
        for phrase in phrases:
            phrases_by_key.setdefault(normalize_phrase(phrase), phrase)
        return list(phrases_by_key.values())

    @model_validator(mode="after")
    def _validate_lists(self) -> Self:
        if not self.normal and not self.abnormal:
            raise ValueError("both lists are empty: name at least one normal or abnormal entry")
        normal = {normalize_phrase(phrase) for phrase in self.normal}
        for phrase in self.abnormal:
            if normalize_phrase(phrase) in normal:
                raise ValueError(f"{phrase!r} is listed as both normal and abnormal")
        return self


class DefinitionsRequest(Lists):
    conditions: dict[str, ConditionOverrides] = Field(
        default={}, max_length=4 * MAX_ENTRIES, description="By entry. Labels that are in neither list are ignored."
    )


class Definitions(Lists):
    version: int = 1
    conditions: dict[Phrase, Conditions] = Field(default={}, description="By entry, normal or abnormal.")
    warnings: list[ConditionWarning] = []

    def get_conditions(self, entry: str) -> Conditions:
        return self.conditions.get(entry) or Conditions(subject=entry)

    def list_normal_conditions(self) -> list[Conditions]:
        """Omit each normal entry with a part that is not enforced, since it would excuse more than it says."""
        disabled = {each.label for each in self.warnings if each.code in ("undefined_schedule", "unenforced_clause")}
        return [self.get_conditions(entry) for entry in self.normal if entry not in disabled]

    @classmethod
    def from_subjects(cls, lists: Lists) -> Self:
        """Create definitions in which each entry is its own subject, with no other condition."""
        conditions = {entry: Conditions(subject=entry) for entry in (*lists.normal, *lists.abnormal)}
        return cls(normal=lists.normal, abnormal=lists.abnormal, conditions=conditions)


class UnresolvedSentence(Model):
    text: str
    reason: str = Field(description='Completes "the sentence …".')


class ParsedProse(Model):
    lists: Lists | None = Field(description="Null if no sentence gave an entry.")
    unresolved: list[UnresolvedSentence] = []


DEFAULT_LISTS = Lists(
    normal=[
        "people walking, standing or sitting",
        "people working or shopping",
        "cars driving or parked",
        "an empty room or street",
    ],
    abnormal=["fall", "fighting", "fire or smoke", "road accident", "vandalism"],
)
