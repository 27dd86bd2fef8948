"""States the fact behind an object rule's incident, such as "4 people in Yard for 22 s."."""

from collections import Counter
from collections.abc import Sequence

from schemas.incidents import IncidentObject
from workers.detection.object_rules.evaluator import Occurrence
from workers.detection.object_rules.rule import ObjectRule

IRREGULAR_PLURALS = {"person": "people", "bus": "buses", "sheep": "sheep", "knife": "knives", "mouse": "mice"}


def explain_occurrence(rule: ObjectRule, occurrence: Occurrence, objects: Sequence[IncidentObject]) -> str:
    conditions = rule.conditions
    counts = Counter(each.label for each in objects)
    nouns = " and ".join(f"{count} {name if count == 1 else _pluralize_noun(name)}" for name, count in counts.items())
    nouns = nouns or f"No {' or '.join(map(_pluralize_noun, conditions.objects))}"
    if conditions.match_subject:
        nouns += f" matching “{conditions.subject}”"
    if occurrence.crossing:
        return f"{nouns} crossed {rule.line_name} in the {occurrence.crossing} direction."
    if conditions.trigger == "entry" and conditions.max_count is None:
        return f"{nouns} entered {rule.region_name or 'the view'}."
    state = " unattended" if conditions.trigger == "unattended" else ""
    duration_s = round(occurrence.last_s - occurrence.start_s)
    duration = f" for {_format_duration(duration_s)}" if duration_s > 1 else ""
    return f"{nouns}{state} in {rule.region_name or 'view'}{duration}."


def _pluralize_noun(name: str) -> str:
    return IRREGULAR_PLURALS.get(name) or (name if name.endswith("s") else f"{name}s")


def _format_duration(seconds: int) -> str:
    return f"{seconds} s" if seconds < 120 else f"{seconds // 60} min"
