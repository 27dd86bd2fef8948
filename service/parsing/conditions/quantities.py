"""Evaluates the durations and counts of grammar.lark."""

from lark import Tree

from service.parsing.conditions.draft import Draft
from service.parsing.conditions.scanner import parse_number

MAX_DURATION_S = 86_400
MAX_COUNT = 9_999
NAMED_AMOUNTS = {"one": 1, "two": 2, "half": 0.5, "add_half": 0.5, "quarter": 0.25}
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}


def extract_duration(draft: Draft) -> None:
    for match in draft.scanner.iter_matches("duration"):
        if match.tree.data == "unsupported":
            draft.drop_clause(match.span, "give a minimum duration, such as “for 30 seconds”", "min_duration_s")
        elif (duration_s := _evaluate_length(next(match.tree.find_data("length")))) > MAX_DURATION_S:
            draft.drop_clause(match.span, "the longest duration is 24 hours", "min_duration_s")
        else:
            if "min_duration_s" in draft.fields:
                draft.report_clause(match.span, "an entry has one duration, so the shortest applies")
            draft.fields["min_duration_s"] = min(duration_s, draft.fields.get("min_duration_s", duration_s))
            draft.scanner.removed.update(match.span)


def _evaluate_length(length: Tree) -> float:
    amounts, units = length.children[::2], length.children[1::2]
    seconds = (UNIT_SECONDS[str(unit.children[0])[0].lower()] for unit in units)
    return sum(_evaluate_amount(amount) * factor for amount, factor in zip(amounts, seconds, strict=True))


def _evaluate_amount(amount: Tree) -> float:
    return sum(map(parse_number, amount.find_data("number"))) + NAMED_AMOUNTS.get(amount.data, 0)


def evaluate_count(count: Tree) -> dict[str, int] | None:
    """Return `min_count` and `max_count`, or None if they are out of range."""
    numbers = sorted(int(parse_number(number)) for number in count.find_data("number")) or [2]
    low, high = numbers[0], numbers[-1]
    bounds = {
        "more_than": {"min_count": low + 1},
        "fewer_than": {"max_count": low - 1},
        "at_most": {"max_count": low},
        "exactly": {"min_count": low, "max_count": low},
        "count_range": {"min_count": low, "max_count": high},
    }.get(count.data, {"min_count": low} if low else {"max_count": 0})
    return bounds if all(0 <= bound <= MAX_COUNT for bound in bounds.values()) else None
