"""Per-stream message queues, with load shedding and round-robin scheduling."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field, replace

from schemas.base import RgbImage
from workers.types import DetectorFrame, Sample
from workers.video.pool.messages import DecoderMessage, MessageBatch, SamplesDropped

MAX_AGE_S = 3.0
"""A live sample is dropped once it has been queued for this long."""
OVERLOAD_MAX_AGE_S = 1.0
"""Applies for `OVERLOAD_COOLDOWN_S` after a drop, because a queue that never empties only adds latency."""
OVERLOAD_COOLDOWN_S = 10.0
CROP_COOLDOWN_S = 3.0
"""When a full-frame sample arrives while another is queued, the camera's crop samples are dropped for this long."""
FILE_BATCH_DIVISOR = 4
"""While cameras are open, files fill at most 1 / this of a batch, which bounds the latency that they add."""
DETECTOR_FRAME_COST = 4
"""The number of encoder images that take about as long as one frame of the object detector."""
NO_DROPS = SamplesDropped(0)


@dataclass
class StreamQueue:
    is_live: bool
    messages: deque[DecoderMessage] = field(default_factory=deque)
    dropped: SamplesDropped = NO_DROPS
    drop_crops_until: float = float("-inf")
    overloaded_until: float = float("-inf")

    def put(self, message: DecoderMessage) -> None:
        if isinstance(message, SamplesDropped):
            self._count_drops(message.count, message.crop_count)
        elif not self.is_live or not isinstance(message, Sample):
            self.messages.append(message)
        elif message.is_crop and message.t < self.drop_crops_until:
            self._count_drops(crop_count=1)
        else:
            is_backlogged = _is_full_frame(message) and any(map(_is_full_frame, self.messages))
            self.messages.append(message)
            if is_backlogged:
                self.drop_crops_until = message.t + CROP_COOLDOWN_S
                self._shed_load(message.t)

    def pop_message(self) -> DecoderMessage:
        dropped, self.dropped = self.dropped, NO_DROPS
        return self.messages.popleft() if dropped == NO_DROPS else dropped

    def is_empty(self) -> bool:
        return not self.messages and self.dropped == NO_DROPS

    def _shed_load(self, now: float) -> None:
        max_age_s = OVERLOAD_MAX_AGE_S if now < self.overloaded_until else MAX_AGE_S
        kept: deque[DecoderMessage] = deque()
        inherited: list[RgbImage] = []
        unsearched: DetectorFrame | None = None
        for message in self.messages:
            if not isinstance(message, Sample):
                kept.append(message)
            elif message.is_crop:
                self._count_drops(crop_count=1)
            elif now - message.t >= max_age_s:
                self._count_drops(full_frame_count=1)
                self.overloaded_until = now + OVERLOAD_COOLDOWN_S
                inherited = message.images or inherited
                unsearched = _merge_detector_frames(message, unsearched)
            else:
                # A sample without images repeats the previous images, so it inherits them when they are dropped.
                detector_frame = _merge_detector_frames(message, unsearched)
                kept.append(replace(message, images=message.images or inherited, detector_frame=detector_frame))
                inherited, unsearched = [], None
        self.messages = kept

    def _count_drops(self, full_frame_count: int = 0, crop_count: int = 0) -> None:
        self.dropped = SamplesDropped(self.dropped.count + full_frame_count, self.dropped.crop_count + crop_count)


class FairMessageQueue:
    """Serves stream queues round-robin, cameras before files. Not thread-safe."""

    def __init__(self) -> None:
        self._queues: dict[int, StreamQueue] = {}
        self._ready: dict[bool, OrderedDict[int, StreamQueue]] = {True: OrderedDict(), False: OrderedDict()}
        """The non-empty queues in serving order, by `is_live`."""
        self._camera_count = 0

    def has_messages(self, include_files: bool = True) -> bool:
        return bool(self._ready[True] or (include_files and self._ready[False]))

    def add_stream(self, stream_id: int, is_live: bool) -> None:
        self._queues[stream_id] = StreamQueue(is_live)
        self._camera_count += is_live

    def remove_stream(self, stream_id: int) -> None:
        if queue := self._queues.pop(stream_id, None):
            self._ready[queue.is_live].pop(stream_id, None)
            self._camera_count -= queue.is_live

    def put(self, stream_id: int, message: DecoderMessage) -> None:
        """Enqueue `message`, or discard it if the stream has been removed."""
        if queue := self._queues.get(stream_id):
            queue.put(message)
            if not queue.is_empty():
                self._ready[queue.is_live].setdefault(stream_id, queue)

    def take_batch(self, limit: int, include_files: bool = True) -> MessageBatch:
        """Dequeue messages, of which at most `limit` are samples with images to embed."""
        batch: MessageBatch = []
        remaining = _fill_batch(batch, self._ready[True], limit)
        if include_files:
            file_limit = max(1, limit // FILE_BATCH_DIVISOR) if self._camera_count else limit
            _fill_batch(batch, self._ready[False], min(remaining, file_limit))
        return batch


def _fill_batch(batch: MessageBatch, ready: OrderedDict[int, StreamQueue], remaining: int) -> int:
    while ready and remaining > 0:
        stream_id, queue = next(iter(ready.items()))
        message = queue.pop_message()
        batch.append((stream_id, message))
        if queue.is_empty():
            del ready[stream_id]
        elif isinstance(message, Sample):
            ready.move_to_end(stream_id)
        remaining -= isinstance(message, Sample) and bool(message.images)
        if isinstance(message, Sample) and message.detector_frame and not queue.is_live:
            remaining -= DETECTOR_FRAME_COST  # For cameras, `DetectorScheduler` bounds this work.
    return remaining


def _merge_detector_frames(sample: Sample, earlier: DetectorFrame | None) -> DetectorFrame | None:
    return sample.detector_frame.merge_earlier(earlier) if sample.detector_frame else earlier


def _is_full_frame(message: DecoderMessage) -> bool:
    return isinstance(message, Sample) and not message.is_crop
