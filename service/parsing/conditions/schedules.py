"""Combines an entry's hours and days into one weekly schedule."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import time
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from lark import Token
from numpy.typing import NDArray

from schemas.schedules import DAYS, Day, Period, Schedule
from service.parsing.conditions.clock_times import (
    DAY,
    HOUR,
    WEEK,
    Interval,
    evaluate_day_part,
    evaluate_days,
    evaluate_hours,
    evaluate_week_range,
    get_length,
)
from service.parsing.conditions.draft import Draft, UnenforcedPart
from service.parsing.conditions.scanner import Match, PhraseScanner
from service.parsing.conditions.vocabulary import WORDS

MAX_PERIODS = 100
TIME_RULES = ("hours", "days", "week_range", "unknown_time")
RANGE_WORDS = frozenset({"between", "and", "from", "to", "until", "after", "before"})
type WeekMask = NDArray[np.bool_]
"""(WEEK,): one value for each minute from Monday 00:00."""


@dataclass
class TimeGroup:
    """Hours and the days on which they start, such as "weekdays from 9 to 5"."""

    inversion: str = ""
    """The word that excludes the group, such as "outside"."""
    days: set[int] = field(default_factory=set)
    hours: list[list[Interval]] = field(default_factory=list)
    """For each phrase, every interval that it can mean."""
    day_parts: list[Interval] = field(default_factory=list)
    has_unknown_time: bool = False
    week_range: range | None = None
    """If it is set, the group has no other phrase."""

    @property
    def has_hours(self) -> bool:
        return bool(self.hours or self.day_parts or self.has_unknown_time)

    def add_phrase(self, match: Match) -> None:
        if match.tree.data in ("days", "day_range"):
            self.days |= evaluate_days(match.tree)
            self.day_parts += map(evaluate_day_part, _find_tokens(match, "DAY_PART"))
        elif match.tree.data == "day_part":
            self.day_parts += evaluate_hours(match.tree)
        elif match.tree.data == "week_range":
            self.week_range = evaluate_week_range(match.tree)
            self.has_unknown_time = not self.week_range
        elif match.tree.data == "unknown_time":
            self.has_unknown_time = True
        elif match.tree.data != "always":
            self.hours.append(evaluate_hours(match.tree))

    def resolve_intervals(self) -> list[Interval] | None:
        """Return None if the hours are unknown or ambiguous. Exact hours replace a name, as in "at night, 10 to 6"."""
        if not self.hours:
            return None if self.has_unknown_time else self.day_parts or [(0, 0)]
        resolved = [meanings if len(meanings) == 1 else self._select_in_day_parts(meanings) for meanings in self.hours]
        return [meanings[0] for meanings in resolved] if all(len(meanings) == 1 for meanings in resolved) else None

    def _select_in_day_parts(self, intervals: list[Interval]) -> list[Interval]:
        parts = self.day_parts
        return [each for each in intervals if any((each[0] - part[0]) % DAY < get_length(part) for part in parts)]

    def build_mask(self) -> WeekMask:
        mask = np.zeros(WEEK, bool)
        if self.week_range:
            mask[np.array(self.week_range) % WEEK] = True
            return mask
        for day in self.days or range(7):
            for interval in self.resolve_intervals() or []:
                mask[(day * DAY + interval[0] + np.arange(get_length(interval))) % WEEK] = True
        return mask


def extract_schedule(draft: Draft, timezone: ZoneInfo, is_normal: bool) -> None:
    """Set `schedule`. If part of it is unknown, report `undefined_schedule` instead."""
    scanner = draft.scanner
    if not (matches := _find_times(scanner)):
        return
    groups, indices = _group_phrases(scanner, matches)
    zone_names = [name.lower() for match in matches for name in _find_tokens(match, "ZONE")]
    zone_key = _load_zone_keys().get(zone_names[0]) if zone_names else timezone.key
    included = [group.build_mask() for group in groups if not group.inversion]
    excluded = np.any([group.build_mask() for group in groups if group.inversion], axis=0)
    # "Outside 9 to 5 and at weekends" is a union, and "at night except on Sundays" is a difference.
    mask = np.any([~excluded, *included], axis=0) if groups[0].inversion else np.any(included, axis=0) & ~excluded
    periods = [] if mask.all() else _build_periods(mask)
    is_known = all(group.resolve_intervals() for group in groups) and mask.any() and len(periods) <= MAX_PERIODS
    if not (is_known and zone_key) or _has_unparsed_time(scanner, indices):
        consequence = "excuses nothing" if is_normal else "applies at all hours"
        message = (
            f"The hours of “{scanner.get_text(indices)}” are not known, so the entry {consequence}. "
            "Give them with am and pm or on a 24-hour clock, or set the schedule."
        )
        draft.unenforced_parts.append(UnenforcedPart("undefined_schedule", message, ("schedule",)))
    elif periods:
        draft.fields["schedule"] = Schedule(timezone=ZoneInfo(zone_key), periods=periods)
    scanner.removed.update(indices)


def find_schedule_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each phrase of hours or days in `text`."""
    scanner = PhraseScanner(text)
    spans = (match.span for match in _find_times(scanner))
    return [(scanner.tokens[span[0]].start_pos or 0, scanner.tokens[span[-1]].end_pos or 0) for span in spans]


def _find_times(scanner: PhraseScanner) -> list[Match]:
    return [match for match in scanner.iter_matches(*TIME_RULES) if _is_time(scanner, match)]


@cache
def _load_zone_keys() -> dict[str, str]:
    """Omit abbreviations such as EST, which people also use in summer, while their zones have a fixed offset."""
    return {key.lower(): key for key in available_timezones() if "/" in key or key in ("UTC", "GMT", "CET")}


def _find_tokens(match: Match, token_type: str) -> list[Token]:
    return list(match.tree.scan_values(lambda value: isinstance(value, Token) and value.type == token_type))


def _is_time(scanner: PhraseScanner, match: Match) -> bool:
    """Reject look-alikes, such as "between 3 and 5 people", "a person sat down" and "in the night club"."""
    start, stop = match.span.start, match.span.stop
    precedes_time = any(scanner.match(rule, stop) for rule in TIME_RULES)
    next_word = scanner.get_word(stop)
    precedes_noun = next_word.isalpha() and next_word not in WORDS["function"] and not precedes_time
    if len(match.span) == 1 and scanner.tokens[start].type == "SHORT_DAY":
        return precedes_time or any(scanner.match("days", start + offset) for offset in (-3, -2, 2))
    if match.tree.data == "day_part":
        return not (precedes_noun and start and scanner.words[start] == "in")
    if scanner.words[start : start + 2] == ["at", "the"] and scanner.tokens[stop - 1].type == "PERIOD_KIND":
        return False  # "At the school" is a location.
    if match.tree.data == "time_pair":  # It is a range only in "outside 6am and 6pm".
        return scanner.get_word(start - 1) == "outside"
    has_clock = any(match.tree.find_data("clock"))
    if not has_clock or any(_find_tokens(match, name) for name in ("CLOCK", "MERIDIEM", "CLOCK_NAME")):
        return True
    is_location = scanner.get_word(start - 1) in WORDS["numbered_locations"] and scanner.words[start][0].isdigit()
    return not (precedes_noun or is_location or match.tree.data == "time_point")


def _has_unparsed_time(scanner: PhraseScanner, time_indices: list[int]) -> bool:
    """Check for a clock time outside the phrases. Enforcing only the phrases could then narrow the entry."""
    return any(
        scanner.tokens[index].type in ("CLOCK", "MERIDIEM")
        or (
            scanner.tokens[index].type.startswith("NUMBER")
            and scanner.get_word(index - 1) in RANGE_WORDS
            and index + 1 in time_indices
        )
        for index in set(scanner.list_remaining()) - set(time_indices)
    )


def _group_phrases(scanner: PhraseScanner, matches: list[Match]) -> tuple[list[TimeGroup], list[int]]:
    """Return the groups, and the indices of their tokens with the words that connect them."""
    groups: list[TimeGroup] = []
    indices: list[int] = []
    previous_stop, previous_is_days = 0, False
    for match in matches:
        start = match.span.start
        while start > previous_stop and scanner.get_word(start - 1) in WORDS["time_connectors"]:
            start -= 1
        inversion = next((word for word in scanner.words[start : match.span.start] if word in WORDS["inversions"]), "")
        has_conjunction = bool({"and", "&", "or"} & set(scanner.words[previous_stop : match.span.start]))
        is_days = match.tree.data in ("days", "day_range")
        has_week_range = match.tree.data == "week_range" or bool(groups and groups[-1].week_range)
        if not groups or inversion:
            groups.append(TimeGroup(inversion))
        elif has_week_range or _starts_group(groups[-1], is_days, previous_is_days, has_conjunction):
            groups.append(TimeGroup(groups[-1].inversion))
        groups[-1].add_phrase(match)
        indices += range(start, match.span.stop)
        previous_stop, previous_is_days = match.span.stop, is_days
    for group in groups[1:]:
        # "Outside" governs one group, unless the next also has both days and hours.
        if group.inversion == groups[0].inversion == "outside" and not group.has_hours:
            group.inversion = ""
    return groups, indices


def _starts_group(group: TimeGroup, is_days: bool, previous_is_days: bool, has_conjunction: bool) -> bool:
    if is_days != previous_is_days:
        return has_conjunction or bool(group.days and group.has_hours)
    # Hours after "and" add to the group's hours only if they are exact too.
    return has_conjunction and not is_days and not group.hours


def _build_periods(mask: WeekMask) -> list[Period]:
    """Convert `mask`, which has a false value, to periods of at most 24 hours."""
    days_by_interval: dict[Interval, list[Day]] = defaultdict(list)
    for run_start in np.flatnonzero(mask & ~np.roll(mask, 1)).tolist():
        start, run_end = run_start, run_start + int(np.argmin(np.roll(mask, -run_start)))
        while start < run_end:
            end = run_end if run_end - start <= DAY else (start // DAY + 1) * DAY
            days_by_interval[start % DAY, end % DAY].append(DAYS[start // DAY % 7])
            start = end
    return [
        Period(days=sorted(days, key=DAYS.index), start=time(*divmod(start, HOUR)), end=time(*divmod(end, HOUR)))
        for (start, end), days in days_by_interval.items()
    ]
