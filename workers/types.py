"""The types that decoding passes to the rest of the pipeline."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

from schemas.base import Float32Array, RgbImage
from schemas.incidents import Health
from schemas.rules import Polygon, Rotation, Rules

SPEED_BAND_COUNT = 6
CLIP_FRAME_COUNT = 4
MAX_MOTION_BOXES = 100

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright frame's width and height."""


@dataclass(frozen=True)
class Motion:
    moving_fraction: float = 0.0
    """The fraction of the frame's pixels that moved."""
    night: float = 0.0
    """1 if the frame is dark or monochrome, as under infrared light; otherwise 0."""
    speeds: tuple[float, ...] = (0.0,) * SPEED_BAND_COUNT
    """Peak speed in each horizontal band, top to bottom, in frame heights per second. Distant objects seem slower."""


@dataclass(frozen=True)
class DetectedObject:
    label: str
    score: float
    box: Box
    vector: Float32Array | None = field(default=None, compare=False)
    """The embedding of its crop, (dim,). Only some objects of a sample have one, and only if a rule needs it."""


@dataclass(frozen=True)
class ObjectDetections:
    """The result of running the object detector on one sample."""

    searched_boxes: tuple[Box, ...]
    """The parts of the frame that the detector saw. It says nothing about objects outside them."""
    objects: tuple[DetectedObject, ...]
    aspect_ratio: float
    """The frame's width divided by its height."""


@dataclass(frozen=True)
class VerificationRequest:
    """Asks for a closer look at a candidate, which is a class near its threshold."""

    jpegs: tuple[bytes, ...] = field(repr=False)
    """The `jpeg` of the last full-frame samples, oldest first. There are 1 to `CLIP_FRAME_COUNT`."""
    focus_box: Box | None
    """The rectangle of the frame in which the motion was. None means all of the watched area."""
    prompts: tuple[str, ...]
    """To compare with the clip. If there are none, the video encoder does not run."""
    object_classes: frozenset[str]
    """To find in the newest frame. If there are none, the object detector does not run."""


@dataclass(frozen=True)
class Verification:
    similarities: dict[str, float] = field(default_factory=dict)
    """The cosine between the clip and each prompt. Empty if the video encoder did not run."""
    detections: ObjectDetections | None = None
    """None if the object detector did not run, or lacks one of the requested classes."""
    object_classes: frozenset[str] = frozenset()
    """The classes that `detections` covers."""


@dataclass(frozen=True)
class InferencePlan:
    """The inference that a stream's rules need."""

    embeds_motion: bool = True
    """False if no rule scores the frame's embedding, which is then only refreshed periodically."""
    object_classes: frozenset[str] = frozenset()
    embedded_object_classes: frozenset[str] = frozenset()

    def limit_classes(self, names: Collection[str]) -> InferencePlan:
        classes = self.object_classes.intersection(names)
        return InferencePlan(self.embeds_motion, classes, self.embedded_object_classes & classes)

    def covers_plan(self, other: Self) -> bool:
        return (
            self.embeds_motion >= other.embeds_motion
            and self.object_classes >= other.object_classes
            and self.embedded_object_classes >= other.embedded_object_classes
        )


DEFAULT_PLAN = InferencePlan()


@dataclass(frozen=True)
class DetectorFrame:
    """A frame that the object detector must search."""

    jpeg: bytes = field(repr=False)
    """At full resolution, with zones and masks applied."""
    watched_box: Box
    motion_boxes: tuple[Box, ...]
    is_full_search: bool

    def merge_earlier(self, earlier: Self | None) -> Self:
        """Add the work of an `earlier` frame that was not searched."""
        if earlier is None:
            return self
        boxes = self.motion_boxes + earlier.motion_boxes
        is_full_search = self.is_full_search or earlier.is_full_search or len(boxes) > MAX_MOTION_BOXES
        return replace(self, motion_boxes=boxes[:MAX_MOTION_BOXES], is_full_search=is_full_search)


@dataclass(frozen=True)
class SamplingConfig:
    input_px: int
    zones: list[Polygon] = field(default_factory=list)
    masks: list[Polygon] = field(default_factory=list)
    rotation: Rotation = 0
    plan: InferencePlan = DEFAULT_PLAN

    @classmethod
    def from_rules(cls, input_px: int, rules: Rules, plan: InferencePlan) -> Self:
        return cls(input_px, rules.zones, rules.masks, rules.rotation, plan)


@dataclass
class Sample:
    t: float
    """Seconds on the stream's clock."""
    arrived_at: float
    """The `time.time()` at which the frame was read."""
    images: list[RgbImage]
    """Encoder inputs: the watched region, or a crop of the motion. Empty if the frame has not changed."""
    jpeg: bytes
    """The full frame, for display."""
    watched_jpeg: bytes
    """The frame with zones and masks applied, for review."""
    motion: Motion
    is_crop: bool = False
    """Crop samples are taken between full-frame samples while there is motion, and are dropped first under load."""
    health: Health = "ok"
    crop_box: Box | None = None
    """The rectangle of the frame that a crop sample shows. None for a full-frame sample."""
    watched_box: Box | None = None
    """The rectangle of the frame that `watched_jpeg` shows. None if it equals `jpeg`."""
    plan: InferencePlan = DEFAULT_PLAN
    detector_frame: DetectorFrame | None = None
    """Set by the sampler. `ObjectSearch` replaces it with `detections`."""
    detections: ObjectDetections | None = None
