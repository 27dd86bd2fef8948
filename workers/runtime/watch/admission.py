"""Limits on a watch worker's optional work: the cameras' crop samples, and uploads."""

from dataclasses import dataclass

MAX_ENCODER_SHARE = 0.5
"""Beyond this share of the encoder's throughput, crops would take the time that decoding and review need."""
CROP_PRIORITY_SCORE = 0.08
"""A camera at this score gets its crops at any cost, because an incident may be starting."""
UPLOAD_WORK_S = 1.0
UPLOAD_PAUSE_S = 2.0


class CropRateLimiter:
    """A token bucket, with one token for each image. Full-frame samples are always admitted, and use tokens too."""

    def __init__(self, images_per_s: float) -> None:
        self._tokens_per_s = MAX_ENCODER_SHARE * images_per_s
        self._tokens = 0.0
        self._refill_time = 0.0

    def admit_sample(self, now: float, image_count: int, is_crop: bool, score: float) -> bool:
        self._tokens = min(self._tokens_per_s, self._tokens + (now - self._refill_time) * self._tokens_per_s)
        self._refill_time = now
        if is_crop and self._tokens < self._tokens_per_s / 2 and score < CROP_PRIORITY_SCORE:
            return False
        self._tokens = max(-self._tokens_per_s, self._tokens - image_count)
        return True


@dataclass
class UploadThrottle:
    """Duty-cycles uploads while review has work. Review gets only the time that watch leaves idle."""

    review_has_work: bool = False
    _work_s: float = 0.0
    _remaining_pause_s: float = 0.0

    @property
    def is_paused(self) -> bool:
        return self.review_has_work and self._remaining_pause_s > 0

    def record_work(self, duration_s: float) -> None:
        """Count time spent on uploads. Time spent on cameras is neither work nor pause."""
        self._work_s += duration_s
        if self._work_s >= UPLOAD_WORK_S:
            self._remaining_pause_s = UPLOAD_PAUSE_S * self._work_s / UPLOAD_WORK_S
            self._work_s = 0.0

    def record_wait(self, duration_s: float) -> None:
        """Count idle time. Outside a pause it is work, because the wait may be for an upload's decoder."""
        if self.is_paused:
            self._remaining_pause_s -= duration_s
        else:
            self.record_work(duration_s)
