"""Evaluates the hours and days of grammar.lark. A time is a number of minutes after midnight."""

from lark import Token, Tree

from schemas.schedules import DAYS
from service.parsing.conditions.scanner import parse_number

HOUR = 60
NOON = 12 * HOUR
DAY = 24 * HOUR
WEEK = 7 * DAY
type Interval = tuple[int, int]
"""The start and the end. An end that is not after the start is on the next day."""

NIGHT_START, NIGHT_END = 20 * HOUR, 6 * HOUR
DAY_PARTS: dict[str, Interval] = {
    "night": (NIGHT_START, NIGHT_END),
    "day": (NIGHT_END, NIGHT_START),
    "morning": (NIGHT_END, NOON),
    "afternoon": (NOON, 18 * HOUR),
    "evening": (18 * HOUR, 0),
}


def evaluate_day_part(word: str) -> Interval:
    return next(interval for name, interval in DAY_PARTS.items() if name in word.lower())


def evaluate_days(tree: Tree) -> set[int]:
    """Return weekday indices, where Monday is 0."""
    if not (names := _list_day_names(tree)):
        return {5, 6} if "end" in str(tree.children[0]).lower() else set(range(5))
    first, last = (DAYS.index(name[:3]) for name in (names[0], names[-1]))
    return {(first + offset) % 7 for offset in range((last - first) % 7 + 1)}


def evaluate_hours(tree: Tree) -> list[Interval]:
    """Return every interval that `tree` can mean: several if it lacks am or pm, and none if a time is invalid."""
    if tree.data == "day_part":
        return [evaluate_day_part(str(tree.children[0]))]
    if tree.data in ("all_day", "time_point"):
        return [(0, 0)] if tree.data == "all_day" else []
    clocks = [child for child in tree.children if isinstance(child, Tree)]
    times = list(map(_evaluate_clock, clocks))
    if tree.data == "time_after":
        return [(start, 0 if NIGHT_END <= start < NOON else NIGHT_END) for start in times[0]]
    if tree.data == "time_before":
        return [(0, end) for end in times[0]]
    starts, ends = times
    intervals = sorted(((start, end) for start in starts for end in ends), key=get_length)
    if len(intervals) == 2:  # One time determines the other, as in "6 to 10pm" and "22:00 to 6".
        return intervals[:1]
    # "9 to 5" is an idiom for office hours, while "10 to 6" is as likely to be a night.
    office_hours = [(start, end) for start, end in intervals if start // HOUR in (7, 8, 9) and end // HOUR in (16, 17)]
    if office_hours:
        return office_hours
    if len(intervals) == 4 and all(map(_has_minutes, clocks)) and starts[0] < ends[0]:
        return [(starts[0], ends[0])]
    return intervals[:2]


def evaluate_week_range(tree: Tree) -> range | None:
    """Return the minutes after Monday 00:00 of "Friday 6pm to Monday 6am", or None if a time is ambiguous."""
    days = [DAYS.index(name[:3]) for name in _list_day_names(tree)]
    times = [_evaluate_clock(child) for child in tree.children if isinstance(child, Tree)]
    if any(len(meanings) != 1 for meanings in times):
        return None
    start, end = (day * DAY + meanings[0] for day, meanings in zip(days, times, strict=True))
    return range(start, start + (end - start) % WEEK)


def get_length(interval: Interval) -> int:
    return (interval[1] - interval[0]) % DAY or DAY


def _list_day_names(tree: Tree) -> list[str]:
    return [token.lower() for token in tree.children if isinstance(token, Token) and token.type.endswith("DAY")]


def _has_minutes(clock: Tree) -> bool:
    return any(isinstance(child, Token) and child.type == "CLOCK" for child in clock.children)


def _evaluate_clock(clock: Tree) -> list[int]:
    """Return every time that `clock` can mean, starting with its meaning on a 24-hour clock."""
    tokens = {token.type: token.lower() for token in clock.scan_values(lambda value: isinstance(value, Token))}
    if name := tokens.get("CLOCK_NAME"):
        return [0 if name == "midnight" else NOON]
    digits = tokens.get("CLOCK") or tokens.get("NUMBER", "")
    if "CLOCK" in tokens or (len(digits) == 4 and digits.isdigit()):
        hour, minute = int(digits[:-2].rstrip(":.h")), int(digits[-2:])
    elif (number := parse_number(next(clock.find_data("number")))) == int(number):
        hour, minute = int(number), 0
    else:
        return []
    time = hour * HOUR + minute
    if minute >= HOUR or time > DAY:
        return []
    if "MERIDIEM" in tokens and hour <= 12:
        return [time % NOON + (NOON if tokens["MERIDIEM"].startswith("p") else 0)]
    is_24_hour = (
        hour > 12
        or digits.startswith("0")
        or ("CLOCK" in tokens and hour >= 10)
        or len(digits) == 4 == len(tokens.get("NUMBER", ""))
    )
    return [time % DAY] if is_24_hour else [time, (time + NOON) % DAY]
