"""Argument parsing and table output for the benchmarks."""

import argparse
import math
from collections.abc import Mapping, Sequence


def create_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def print_comparison(sizes: Mapping[str, Sequence[int]], runs: Sequence[Mapping[str, float]]) -> None:
    """Print one column per run, headed by its `sizes`, and the ratio of the last run to the first."""
    for name, values in sizes.items():
        print(f"{name:38}" + "".join(f"{value:>10,}" for value in values) + f"{'ratio':>8}")
    for name, first in runs[0].items():
        ratio = runs[-1][name] / first if first else math.nan
        print(f"{name:38}" + "".join(f"{run[name]:10.2f}" for run in runs) + f"{ratio:8.2f}")
