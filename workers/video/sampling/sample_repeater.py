"""Repeats a slow stream's latest sample until its next frame is due, so that the time between frames is no gap."""

from dataclasses import replace

from workers.types import Sample
from workers.video.decoding.frame_cadence import JITTER_S
from workers.video.sampling.slots import get_sample_index

MIN_FRAME_INTERVAL_S = 2.5
"""The samples of a stream with a shorter frame interval are not repeated."""


class SampleRepeater:
    """`sampled_at` and `now` are values of `time.monotonic()` for a camera, and of the stream's clock for a file."""

    def __init__(self, sample: Sample, sampled_at: float) -> None:
        self._sample = replace(sample, images=[], is_crop=False, crop_box=None, detector_frame=None)
        self._sampled_at = sampled_at
        self.last_repeat_t = float("-inf")

    def repeat_sample(self, now: float, frame_interval_s: float) -> Sample | None:
        """Return a sample without images once per sample interval, unless the next frame is overdue."""
        elapsed_s = now - self._sampled_at
        t = self._sample.t + elapsed_s
        is_due = get_sample_index(t) > get_sample_index(max(self._sample.t, self.last_repeat_t))
        if not is_due or frame_interval_s < MIN_FRAME_INTERVAL_S or elapsed_s > frame_interval_s + JITTER_S:
            return None
        self.last_repeat_t = t
        return replace(self._sample, t=t, arrived_at=self._sample.arrived_at + elapsed_s)
