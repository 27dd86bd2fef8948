"""Compiles both lists, and merges the conditions that a request gives."""

from typing import Any
from zoneinfo import ZoneInfo

from schemas.conditions import ConditionOverrides, Conditions, ConditionWarning
from schemas.definitions import Definitions, DefinitionsRequest, Lists, normalize_phrase
from schemas.rules import Rules
from service.parsing.conditions.draft import UnenforcedPart
from service.parsing.conditions.entries import CompiledEntry, compile_entry
from service.parsing.conditions.geometry_warnings import update_geometry_warnings
from service.parsing.conditions.subjects import COUNT_FIELDS, has_description

OBJECT_FIELDS = ("match_subject", "trigger", "line", "direction", *COUNT_FIELDS)
"""The fields that have no effect without `objects`."""
ABNORMAL_FIELDS = ("objects", "region", "min_duration_s", *OBJECT_FIELDS)


def compile_definitions(lists: Lists, timezone: ZoneInfo, rules: Rules | None = None) -> Definitions:
    """Give every entry its conditions and warnings. `rules` defines the regions and lines that exist.

    If `lists` has `conditions`, each field that they set replaces the derived one.
    """
    given = lists.conditions if isinstance(lists, DefinitionsRequest | Definitions) else {}
    overrides = {normalize_phrase(label): each for label, each in given.items()}
    conditions: dict[str, Conditions] = {}
    warnings: list[ConditionWarning] = []
    for label in (*lists.normal, *lists.abnormal):
        is_normal = label in lists.normal
        derived = compile_entry(label, timezone, is_normal=is_normal, rules=rules)
        fields = _read_overrides(overrides.get(normalize_phrase(label)), timezone)
        if is_normal and fields and fields == compile_entry(label, timezone).conditions.model_dump():
            fields = {}  # A client moved the entry from the abnormal list, with the conditions derived for that list.
        conditions[label] = _merge_overrides(derived.conditions, fields, timezone)
        warnings += _build_warnings(label, derived, conditions[label], is_normal)
    definitions = Definitions(normal=lists.normal, abnormal=lists.abnormal, conditions=conditions, warnings=warnings)
    return update_geometry_warnings(definitions, [rules] if rules else [])


def _read_overrides(overrides: Conditions | ConditionOverrides | None, timezone: ZoneInfo) -> dict[str, Any]:
    if overrides is None:
        return {}
    fields = overrides.model_dump(include=overrides.model_fields_set)
    if fields.get("schedule"):
        fields["schedule"]["timezone"] = fields["schedule"]["timezone"] or timezone
    return {name: value for name, value in fields.items() if name != "subject" or value}


def _merge_overrides(derived: Conditions, fields: dict[str, Any], timezone: ZoneInfo) -> Conditions:
    merged = derived.model_dump()
    if fields.keys() & COUNT_FIELDS:
        merged |= dict.fromkeys(COUNT_FIELDS)
    if fields.get("subject", derived.subject) != derived.subject:
        merged["match_subject"] = has_description(fields["subject"])
        merged["objects"] = compile_entry(fields["subject"], timezone).conditions.objects
    elif fields.get("objects") and not derived.objects:
        merged["match_subject"] = has_description(derived.subject)
    if not (merged | fields)["objects"]:
        merged = {name: value for name, value in merged.items() if name not in OBJECT_FIELDS}
    return Conditions.model_validate(merged | fields)


def _build_warnings(
    label: str, derived: CompiledEntry, conditions: Conditions, is_normal: bool
) -> list[ConditionWarning]:
    """Return one warning for each code that applies."""
    values, derived_values = (each.model_dump(exclude_defaults=True) for each in (conditions, derived.conditions))
    replaced = {name for name, value in values.items() if value != derived_values.get(name)}
    parts = [part for part in derived.unenforced_parts if replaced.isdisjoint(part.replacement_fields)]
    inapplicable = ABNORMAL_FIELDS if is_normal else () if conditions.objects else OBJECT_FIELDS
    if names := [name for name in inapplicable if name in values]:
        reason = "a normal entry has only a subject and a schedule" if is_normal else "the entry has no objects"
        parts.append(UnenforcedPart("unenforced_clause", f"Not enforced, because {reason}: {', '.join(names)}."))
    if is_normal and any(part.code == "unenforced_clause" for part in parts):
        parts.append(UnenforcedPart("unenforced_clause", "The entry excuses nothing, since it would excuse too much."))
    parts = list(dict.fromkeys(parts))
    return [
        ConditionWarning(label=label, code=code, message=" ".join(part.message for part in parts if part.code == code))
        for code in dict.fromkeys(part.code for part in parts)
    ]
