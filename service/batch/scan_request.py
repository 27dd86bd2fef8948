"""The definitions and profile given to a batch command, read and validated before any model loads."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from schemas.definitions import Definitions, DefinitionsRequest, Lists, normalize_phrase
from schemas.errors import InputError
from schemas.limits import MAX_BODY_BYTES
from schemas.profiles import Profile
from schemas.rules import Rules
from schemas.schedules import localize_time
from schemas.settings import ModelSettings
from service.parsing.conditions import compile_definitions
from service.parsing.definition_text import UnknownHeadingError
from service.parsing.definitions import build_lists, decode_text, parse_lists
from service.parsing.headings import DefinitionEntry
from service.parsing.prose import describe_unresolved, parse_text, require_lists
from service.terminal import print_note, print_warning
from workers.inference.factory import connect_model_server


@dataclass(frozen=True)
class ScanRequest:
    option_lists: Lists | None
    file_definitions: Lists | str | None
    """The definitions file: parsed lists, or prose whose parsing may use the model server."""
    profile: Profile | None

    def resolve_lists(self, settings: ModelSettings, is_partial: bool) -> Lists | None:
        """Merge the options into the file's lists, overriding a phrase's side. Without either, use the profile's."""
        definitions = self.file_definitions
        file_lists = _parse_prose(definitions, settings, is_partial) if isinstance(definitions, str) else definitions
        if file_lists and self.option_lists:
            overrides = _list_entries(self.option_lists)
            overridden = {normalize_phrase(entry.phrase) for entry in overrides}
            kept = [entry for entry in _list_entries(file_lists) if normalize_phrase(entry.phrase) not in overridden]
            merged = build_lists(kept + overrides)
            if isinstance(file_lists, DefinitionsRequest):
                conditions = file_lists.conditions.items()
                kept_conditions = {
                    label: each for label, each in conditions if normalize_phrase(label) not in overridden
                }
                return DefinitionsRequest(**dict(merged), conditions=kept_conditions)
            return merged
        return self.option_lists or file_lists or (self.profile.manifest.definitions if self.profile else None)


def read_scan_request(
    definitions: Path | None, normal: list[str] | None, abnormal: list[str] | None, profile: Path | None = None
) -> ScanRequest:
    entries = [DefinitionEntry("normal", phrase) for phrase in normal or _read_env_lines("WATCHWORD_NORMAL")]
    entries += [DefinitionEntry("abnormal", phrase) for phrase in abnormal or _read_env_lines("WATCHWORD_ABNORMAL")]
    return ScanRequest(
        build_lists(entries) if entries else None,
        _read_definitions(definitions) if definitions else None,
        Profile.from_file(profile) if profile else None,
    )


def read_rules(path: Path | None) -> Rules:
    try:
        return Rules.model_validate_json(_read_text_file(path).removeprefix("\ufeff")) if path else Rules()
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(": ".join([str(path), *map(str, detail["loc"]), detail["msg"]])) from None


def parse_start_time(text: str, timezone: ZoneInfo) -> datetime:
    try:
        return localize_time(datetime.fromisoformat(text), timezone)
    except ValueError as error:
        raise InputError(f"--start-time must be an ISO 8601 time such as 2027-01-08T22:30+01:00: {error}") from None


def compile_lists(
    lists: Lists, timezone: ZoneInfo, rules: Rules | None = None, start_time: datetime | None = None
) -> Definitions:
    """Compile `lists`, and print them with a warning for each part that will not be enforced."""
    definitions = compile_definitions(lists, timezone, rules)
    print_note(describe_lists(definitions))
    for warning in definitions.warnings:
        print_warning(f"'{warning.label}': {warning.message}")
    if isinstance(lists, DefinitionsRequest):
        labels = set(map(normalize_phrase, definitions.conditions))
        if unlisted := [label for label in lists.conditions if normalize_phrase(label) not in labels]:
            print_warning(f"these conditions are ignored, because neither list has their entry: {'; '.join(unlisted)}")
    has_schedule = (rules and rules.schedule) or any(each.schedule for each in definitions.conditions.values())
    if has_schedule and start_time is None:
        print_warning("schedules need the time of the recording, so they are not enforced: see scan --start-time")
    return definitions


def describe_lists(lists: Lists) -> str:
    abnormal, normal = "; ".join(lists.abnormal) or "anything else", "; ".join(lists.normal) or "everything else"
    return f"Abnormal: {abnormal}. Normal: {normal}."


def warn_about_unlisted_labels(labels: set[str], lists: Lists) -> None:
    """Warn about labels that are not in the abnormal list, since a misspelled `normal` would count as a class."""
    listed = {normalize_phrase(phrase) for phrase in lists.abnormal}
    unlisted = sorted(label for label in labels if normalize_phrase(label) not in listed)
    if unlisted and listed:
        print_warning(f"these labels count as abnormal, but are not in the abnormal list: {'; '.join(unlisted)}")


def _parse_prose(text: str, settings: ModelSettings, is_partial: bool) -> Lists:
    parsed = parse_text(text, is_partial, connect_model_server(settings))
    if not (is_partial and parsed.lists):
        return require_lists(parsed)
    for sentence in parsed.unresolved:
        print_warning(f"not used: {describe_unresolved(sentence)}")
    return parsed.lists


def _read_env_lines(variable: str) -> list[str]:
    return [line for line in os.environ.get(variable, "").splitlines() if line.strip()]


def _list_entries(lists: Lists) -> list[DefinitionEntry]:
    normal = [DefinitionEntry("normal", phrase) for phrase in lists.normal]
    return normal + [DefinitionEntry("abnormal", phrase) for phrase in lists.abnormal]


def _read_text_file(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BODY_BYTES + 1)
    if len(data) > MAX_BODY_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return decode_text(data, path)


def _read_definitions(path: Path) -> Lists | str:
    text = _read_text_file(path)
    try:
        return parse_lists(text) or text
    except UnknownHeadingError:
        return text
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
