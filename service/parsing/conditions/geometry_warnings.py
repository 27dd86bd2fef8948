"""Warns about regions and lines that are not drawn. These warnings change whenever a stream's rules do."""

from collections.abc import Sequence

from schemas.conditions import ConditionWarning
from schemas.definitions import Definitions
from schemas.rules import Rules


def update_geometry_warnings[Result: Definitions](definitions: Result, stream_rules: Sequence[Rules]) -> Result:
    """Replace the `undefined_region` warnings with those that hold for the streams that have `stream_rules`."""
    warnings = [warning for warning in definitions.warnings if warning.code != "undefined_region"]
    for label in definitions.abnormal:
        conditions = definitions.get_conditions(label)
        for kind, name, find in (
            ("region", conditions.region, Rules.find_region),
            ("line", conditions.line, Rules.find_line),
        ):
            if name is None:
                continue
            missing_count = sum(find(rules, name) is None for rules in stream_rules)
            if missing_count or not stream_rules:
                scope = f" on {missing_count} of {len(stream_rules)} streams" if len(stream_rules) > 1 else ""
                message = f"The {kind} “{name}” is not drawn{scope}, so the entry applies to the whole frame."
                warnings.append(ConditionWarning(label=label, code="undefined_region", message=message))
    return definitions.model_copy(update={"warnings": warnings})
