"""Converts log-odds to time intervals, one for each event, using an opening and a closing threshold."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from workers.detection.incidents.thresholds import Thresholds

DEBOUNCE_S = 0.2
"""A class must stay above its opening threshold for this long, so that one outlier frame opens nothing."""
IMMEDIATE_EXCESS = 3.0
"""This far above the opening threshold, an interval opens without debouncing."""
MAX_LEAD_IN_S = 2.0
"""An interval starts at its crossing, but at most this long before it reached the opening threshold."""
CLOSE_AFTER_S = 2.0
DISTINCT_EVENT_MARGIN = 1.0
"""A class must exceed a related open interval's class by this much to open its own."""
REARM_AFTER_S = 60.0
"""Returning to the opening threshold after this long below it is a new event, even if the last one is still open."""


@dataclass
class ActiveInterval:
    label: str
    start_s: float
    last_s: float
    """The last time at or above the closing threshold."""
    crossing_s: float
    """The start of its crossing. It determines the incident's id, whether watch or review opens it."""
    opened_s: float


@dataclass
class ThresholdCrossing:
    """A period above the closing threshold. The last three times refer to the opening threshold."""

    start_s: float
    last_s: float
    above_since_s: float | None = None
    reached_s: float | None = None
    last_above_s: float = -math.inf


class HysteresisTrigger:
    def __init__(self) -> None:
        self._intervals: dict[str, ActiveInterval] = {}
        self._crossings: dict[str, ThresholdCrossing] = {}

    def update(
        self,
        t: float,
        labels: list[str],
        log_odds: Float32Array,
        thresholds: Thresholds,
        related_classes: NDArray[np.bool_],
        can_open: NDArray[np.bool_],
    ) -> tuple[list[ActiveInterval], list[ActiveInterval]]:
        """Return the intervals that open at `t`, and those that close."""
        crossed = np.flatnonzero(log_odds >= thresholds.closing)
        expired = [label for label, crossing in self._crossings.items() if t - crossing.last_s > CLOSE_AFTER_S]
        closed = self._close_intervals([label for label in expired if labels.index(label) not in crossed])
        opened = []
        excess = log_odds - thresholds.opening
        for index in crossed[np.argsort(-excess[crossed], kind="stable")]:
            label = labels[index]
            crossing = self._update_crossing(label, t, excess[index])
            is_triggered = crossing.above_since_s is not None and (
                t - crossing.above_since_s >= DEBOUNCE_S or excess[index] >= IMMEDIATE_EXCESS
            )
            closed += self._close_superseded(label) if is_triggered else []
            if label in self._intervals:
                self._intervals[label].last_s = t
            elif crossing.above_since_s is None or crossing.reached_s is None:
                continue
            elif related := self._find_related_interval(index, labels, excess, related_classes):
                related.last_s = self._crossings[related.label].last_s = self._crossings[related.label].last_above_s = t
            else:
                start_s = max(crossing.start_s, crossing.reached_s - MAX_LEAD_IN_S)
                if can_open[index] and is_triggered and t - start_s >= thresholds.min_duration_s[index]:
                    opened.append(self.open_interval(label, start_s))
        for crossing in self._crossings.values():
            if crossing.last_s < t:
                crossing.above_since_s = None
        return opened, closed

    def get_crossing_times(self) -> dict[str, float]:
        """Return the start time of each class's current crossing."""
        return {label: crossing.start_s for label, crossing in self._crossings.items()}

    def open_interval(self, label: str, start_s: float) -> ActiveInterval:
        crossing = self._crossings[label]
        self._intervals[label] = ActiveInterval(label, start_s, crossing.last_s, crossing.start_s, crossing.last_s)
        return self._intervals[label]

    def close_except(self, labels: list[str]) -> list[ActiveInterval]:
        return self._close_intervals([label for label in self._crossings if label not in labels])

    def _close_intervals(self, labels: list[str]) -> list[ActiveInterval]:
        for label in labels:
            del self._crossings[label]
        return [self._intervals.pop(label) for label in labels if label in self._intervals]

    def _close_superseded(self, label: str) -> list[ActiveInterval]:
        """Close an interval that stayed between the thresholds for `REARM_AFTER_S`, as the next event starts."""
        interval, crossing = self._intervals.get(label), self._crossings[label]
        if interval is None or crossing.reached_s is None or crossing.reached_s - interval.opened_s <= REARM_AFTER_S:
            return []
        interval.last_s, crossing.start_s = crossing.reached_s - MAX_LEAD_IN_S, crossing.reached_s
        return [self._intervals.pop(label)]

    def _find_related_interval(
        self, index: int, labels: list[str], excess: Float32Array, related_classes: NDArray[np.bool_]
    ) -> ActiveInterval | None:
        """Find an open interval that explains class `index`: one of a related class that is about as strong."""
        for interval in self._intervals.values():
            other_index = labels.index(interval.label)
            is_related = related_classes[index, other_index]
            if is_related and excess[index] < max(excess[other_index], 0) + DISTINCT_EVENT_MARGIN:
                return interval
        return None

    def _update_crossing(self, label: str, t: float, excess: float) -> ThresholdCrossing:
        crossing = self._crossings.setdefault(label, ThresholdCrossing(t, t))
        crossing.last_s = t
        if excess < 0:
            crossing.above_since_s = None
            return crossing
        if crossing.above_since_s is None:
            crossing.above_since_s = t
            if crossing.reached_s is None or t - crossing.last_above_s > REARM_AFTER_S:
                crossing.reached_s = t
        crossing.last_above_s = t
        return crossing
