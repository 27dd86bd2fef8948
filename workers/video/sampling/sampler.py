"""Selects the frames that become samples, and prepares the inputs of the encoder and the object detector."""

import time
from dataclasses import dataclass, replace

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from schemas.base import RgbImage
from schemas.sampling import SLOT_INTERVAL_S
from workers.images import convert_frame, encode_jpeg
from workers.types import Box, DetectorFrame, Motion, Sample, SamplingConfig
from workers.video.sampling import regions
from workers.video.sampling.detector_frames import DetectorFrameSelector
from workers.video.sampling.motion import ChangeDetector, GreyImage, MotionEstimator, smooth_image
from workers.video.sampling.slots import get_sample_index, get_slot_index
from workers.video.sampling.tamper_detection import TamperDetector

REFRESH_INTERVAL_S = 10.0
"""An unchanged frame is embedded again after this long."""
MOTION_SIDE_PX = 320
SNAPSHOT_SIDE_PX = 960
DETECTOR_SIDE_PX = 2560


@dataclass(frozen=True)
class _Snapshot:
    """The last full frame that changed."""

    smoothed: GreyImage
    jpeg: bytes
    watched_jpeg: bytes
    watched_box: Box | None
    night: float


class Sampler:
    def __init__(self, config: SamplingConfig, tamper_detector: TamperDetector | None = None) -> None:
        self._config = config
        self._tamper_detector = tamper_detector or TamperDetector()
        self._change_detector = ChangeDetector(config.zones)
        self._last_t = -SLOT_INTERVAL_S
        self._last_keyframe_t = 0.0
        self._motion_estimator = MotionEstimator()
        self._reset_state((0, 0))

    def sample_frame(self, frame: av.VideoFrame, t: float, arrived_at: float | None = None) -> Sample | None:
        """Return a full-frame sample once per sample interval, and in the other slots a crop sample of any motion."""
        if frame.pict_type not in (PictureType.P, PictureType.B):
            self._last_keyframe_t = t
        if get_slot_index(t) <= get_slot_index(self._last_t):
            return None
        is_full_frame_due = get_sample_index(t) > get_sample_index(self._last_t)
        self._last_t = t
        arrived_at = arrived_at or time.time()
        grey = convert_frame(frame, MOTION_SIDE_PX, grey=True, rotation=self._config.rotation)
        masked = self._apply_masks(grey)
        smoothed, motion = self._update_motion(masked, t, min(frame.width, frame.height))
        snapshot, box, detector_frame = self._snapshot, None, None
        images: list[RgbImage] = []
        if is_full_frame_due or snapshot is None:
            # Tampering concerns the camera, so zones and masks do not apply.
            self._tamper_detector.update(smoothed if masked is grey else smooth_image(grey), t, self._last_keyframe_t)
            if snapshot is None or self._is_stale(snapshot, smoothed, t):
                snapshot, images = self._take_snapshot(frame, t, smoothed)
            if self._config.plan.object_classes:
                detector_frame = self._create_detector_frame(frame, t, smoothed)
        elif motion.moving_fraction and self._config.plan.embeds_motion:
            box = self._crop_tracker.box or self._get_watched_box()
            images = [self._resize_for_encoder(self._crop_frame(frame, box))]
        else:
            return None
        motion = replace(motion, night=snapshot.night)
        health = self._tamper_detector.health
        sample = Sample(
            t, arrived_at, images, snapshot.jpeg, snapshot.watched_jpeg, motion, box is not None, health, box
        )
        return replace(sample, watched_box=snapshot.watched_box, plan=self._config.plan, detector_frame=detector_frame)

    def _reset_state(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._previous: tuple[float, GreyImage, GreyImage] | None = None
        self._max_brightness: GreyImage | None = None
        self._snapshot: _Snapshot | None = None
        self._crop_tracker = regions.MotionCropTracker()
        self._detector_frame_selector = DetectorFrameSelector(self._change_detector)
        self._last_embedded_t = -REFRESH_INTERVAL_S

    def _update_motion(self, grey: GreyImage, t: float, source_short_side_px: int) -> tuple[GreyImage, Motion]:
        if grey.shape != self._shape:
            self._reset_state(grey.shape)
        smoothed, motion = smooth_image(grey), Motion()
        self._max_brightness = smoothed if self._max_brightness is None else np.maximum(self._max_brightness, smoothed)
        if self._previous is not None:
            previous_t, previous_grey, previous_smoothed = self._previous
            changed = self._change_detector.find_changed_pixels(smoothed, previous_smoothed)
            motion = self._motion_estimator.estimate_motion(grey, previous_grey, changed, max(t - previous_t, 0.1))
            self._crop_tracker.update(changed, t - previous_t, source_short_side_px)
        self._previous = (t, grey, smoothed)
        return smoothed, motion

    def _is_stale(self, snapshot: _Snapshot, smoothed: GreyImage, t: float) -> bool:
        """Compare with the last embedded frame, not the previous frame, so that a slow change accumulates."""
        return self._is_refresh_due(t) or self._change_detector.has_changed(smoothed, snapshot.smoothed)

    def _is_refresh_due(self, t: float) -> bool:
        return t - self._last_embedded_t >= REFRESH_INTERVAL_S

    def _take_snapshot(self, frame: av.VideoFrame, t: float, smoothed: GreyImage) -> tuple[_Snapshot, list[RgbImage]]:
        image = convert_frame(frame, SNAPSHOT_SIDE_PX, rotation=self._config.rotation)
        masked, box = self._apply_masks(image), self._get_watched_box()
        watched = regions.crop_image(masked, box)
        jpeg = encode_jpeg(image)
        watched_jpeg, watched_box = (jpeg, None) if masked is image else (encode_jpeg(watched), box)
        self._snapshot = _Snapshot(smoothed, jpeg, watched_jpeg, watched_box, float(_is_night(image)))
        if not (self._config.plan.embeds_motion or self._is_refresh_due(t)):
            return self._snapshot, []
        self._last_embedded_t = t
        return self._snapshot, [self._resize_for_encoder(watched)]

    def _create_detector_frame(self, frame: av.VideoFrame, t: float, smoothed: GreyImage) -> DetectorFrame | None:
        if (selection := self._detector_frame_selector.select_frame(smoothed, t)) is None:
            return None
        image = self._apply_masks(convert_frame(frame, DETECTOR_SIDE_PX, rotation=self._config.rotation))
        return DetectorFrame(encode_jpeg(image), self._get_watched_box(), *selection)

    def _crop_frame(self, frame: av.VideoFrame, box: Box) -> RgbImage:
        """Crop at as much of the source resolution as the encoder can use."""
        required_px = self._config.input_px / min(box[2] - box[0], box[3] - box[1])
        image = convert_frame(frame, max(SNAPSHOT_SIDE_PX, round(required_px)), rotation=self._config.rotation)
        return regions.crop_image(self._apply_masks(image), box)

    def _get_watched_box(self) -> Box:
        if self._config.zones:
            return regions.compute_bounding_box(regions.build_watched_mask(self._shape, self._config.zones, []))
        return regions.FULL_FRAME if self._max_brightness is None else regions.find_content_box(self._max_brightness)

    def _apply_masks(self, image: RgbImage) -> RgbImage:
        return regions.apply_masks(image, self._config.zones, self._config.masks)

    def _resize_for_encoder(self, image: RgbImage) -> RgbImage:
        return np.asarray(cv2.resize(image, (self._config.input_px,) * 2, interpolation=cv2.INTER_AREA), np.uint8)


def _is_night(image: RgbImage) -> bool:
    pixels = image[::16, ::16].astype(np.int16)
    return bool(pixels.mean() < 40 or np.ptp(pixels, axis=-1).mean() < 2)
