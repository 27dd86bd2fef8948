"""Scores the prose parser on a file of policies, and lists the misses.

python -m benchmarks.prose FILE.jsonl [--verbose]

Each line has `text`, and optionally:
- `normal`, `abnormal`: substrings that an entry of that list must contain.
- `never_normal`: substrings that make a normal entry unsafe.
- `conditions`: values that an entry's conditions must have. `start`, `end` and `days` refer to a period of a schedule.

The text is parsed as by `POST /definitions/understand?partial=true`, with any model server in WATCHWORD_VLM_URL.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from schemas.conditions import Conditions
from schemas.definitions import Definitions, Lists
from schemas.errors import InputError
from schemas.settings import ModelSettings
from service.parsing.conditions import compile_definitions
from service.parsing.prose import parse_text
from workers.inference.factory import connect_model_server


def has_value(conditions: Conditions, name: str, expected: Any) -> bool:
    periods = conditions.schedule.periods if conditions.schedule else []
    if name in ("start", "end"):
        return any(f"{getattr(period, name):%H:%M}" == expected for period in periods)
    if name == "days":
        return {day for period in periods for day in period.days} == set(expected)
    value = getattr(conditions, name)
    return expected.lower() in value.lower() if isinstance(value, str) else bool(value == expected)


def list_faults(policy: dict[str, Any], definitions: Definitions) -> list[str]:
    texts = {"normal": " | ".join(definitions.normal).lower(), "abnormal": " | ".join(definitions.abnormal).lower()}
    faults = [f"unsafe: {word}" for word in policy.get("never_normal", []) if word.lower() in texts["normal"]]
    for side, text in texts.items():
        faults += [f"not {side}: {word}" for word in policy.get(side, []) if word.lower() not in text]
    for name, expected in policy.get("conditions", {}).items():
        if not any(has_value(conditions, name, expected) for conditions in definitions.conditions.values()):
            faults.append(f"no condition {name} = {expected}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the prose parser on a file of policies.")
    parser.add_argument("path", type=Path)
    parser.add_argument("--verbose", action="store_true", help="List the correct results too.")
    arguments = parser.parse_args()
    model = connect_model_server(ModelSettings())
    policies = [json.loads(line) for line in arguments.path.read_text(encoding="utf-8").splitlines() if line.strip()]
    counts: Counter[str] = Counter()
    start_time = time.process_time()
    for policy in policies:
        try:
            parsed = parse_text(policy["text"], is_partial=True, model=model)
        except InputError as error:
            faults, details = ["rejected"], [str(error)]
        else:
            lists = parsed.lists or Lists.model_construct()
            definitions = compile_definitions(lists, ZoneInfo("UTC")) if parsed.lists else Definitions.model_construct()
            faults = list_faults(policy, definitions)
            details = [f"normal {lists.normal}, abnormal {lists.abnormal}"]
            details += [f"unresolved: {sentence.text!r} {sentence.reason[:40]}" for sentence in parsed.unresolved]
            counts["with an unresolved sentence"] += bool(parsed.unresolved)
        counts["correct"] += not faults
        counts["unsafe"] += any(fault.startswith("unsafe") for fault in faults)
        if faults or arguments.verbose:
            print(f"{'MISS' if faults else 'ok'} {policy['text']!r}", *faults, *details, sep="\n    ")
    print(f"{len(policies)} policies in {time.process_time() - start_time:.1f} s of CPU time: {dict(counts)}")


if __name__ == "__main__":
    main()
