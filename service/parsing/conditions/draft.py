"""The intermediate result of compiling one entry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from service.parsing.conditions.scanner import PhraseScanner


@dataclass(frozen=True)
class UnenforcedPart:
    code: Literal["undefined_schedule", "unenforced_clause"]
    message: str
    replacement_fields: tuple[str, ...] = ()
    """A value in any of these fields of `Conditions` replaces the part, so that it needs no warning."""


@dataclass
class Draft:
    scanner: PhraseScanner
    fields: dict[str, Any] = field(default_factory=dict)
    """Arguments of `Conditions`."""
    unenforced_parts: list[UnenforcedPart] = field(default_factory=list)
    reported_indices: set[int] = field(default_factory=set)

    def report_clause(self, indices: Sequence[int], reason: str, *replacement_fields: str) -> None:
        self.reported_indices.update(indices)
        message = f"“{self.scanner.get_text(indices)}” is not enforced: {reason}."
        self.unenforced_parts.append(UnenforcedPart("unenforced_clause", message, replacement_fields))

    def drop_clause(self, span: range, reason: str, *replacement_fields: str) -> None:
        self.report_clause(span, reason, *replacement_fields)
        self.scanner.removed.update(span)
