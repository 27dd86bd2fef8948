"""Reviews the highest-scoring window of labelled videos, to obtain the examples that fit a VLM's evidence."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from schemas.errors import VlmError
from schemas.reviews import Frame, Window
from workers.detection.detection_model import DetectionModel
from workers.detection.review.window_buffer import FRAME_INTERVAL_S
from workers.images import convert_frame, encode_jpeg
from workers.pipeline.profile_training import LabelledClip
from workers.suvad.evidence_fit import MIN_EXAMPLES_PER_SIDE, ReviewExample
from workers.suvad.reviewer import Reviewer
from workers.video.sampling.sampler import SNAPSHOT_SIDE_PX
from workers.video.sources.video_file import VideoFile

MAX_VIDEOS_PER_SIDE = 32


def select_videos(clips: Mapping[Path, LabelledClip], model: DetectionModel) -> list[Path]:
    """Select evenly spaced normal and abnormal videos. Return none if a side has too few for a fit."""
    normal = [path for path, clip in clips.items() if not clip.labels]
    abnormal = [path for path, clip in clips.items() if clip.labels & model.graphs.keys()]
    if min(len(normal), len(abnormal)) < MIN_EXAMPLES_PER_SIDE:
        return []
    return [*_sample_evenly(normal), *_sample_evenly(abnormal)]


def review_video(path: Path, clip: LabelledClip, model: DetectionModel, reviewer: Reviewer) -> ReviewExample:
    """Review the window with the highest margin among the clip's classes, or among all classes for a normal clip."""
    labels = model.scorer.labels
    margins = model.scorer.compute_margins(np.stack([observation.vectors[0] for observation in clip.observations]))
    margins[:, [bool(clip.labels) and label not in clip.labels for label in labels]] = -np.inf
    row, column = np.unravel_index(margins.argmax(), margins.shape)
    label, first_s = labels[column], max(0.0, clip.observations[row].t - FRAME_INTERVAL_S)
    subject = model.definitions.get_conditions(label).subject
    window = Window(
        id=path.name,
        stream_id=path.name,
        suspicious=False,
        frames=_read_frames(path, [first_s, first_s + FRAME_INTERVAL_S]),
        questions={subject: model.graphs[label].question},
        normal=list(model.normal_subjects),
    )
    if (verdict := reviewer.review_window(window)).outcome != "judged":
        raise VlmError(verdict.error)
    return verdict.default_evidence[subject], bool(clip.labels)


def _sample_evenly(paths: Sequence[Path]) -> list[Path]:
    return [paths[index] for index in np.linspace(0, len(paths) - 1, min(len(paths), MAX_VIDEOS_PER_SIDE), dtype=int)]


def _read_frames(path: Path, times: Sequence[float]) -> list[Frame]:
    """Read the first frame at or after each of the ascending `times`. A video that ends earlier gives fewer frames."""
    frames: list[Frame] = []
    with VideoFile(path) as video:
        for t, frame in video.read_frames():
            if t >= times[len(frames)]:
                frames.append(Frame(t=t, jpeg=encode_jpeg(convert_frame(frame, SNAPSHOT_SIDE_PX)), embedding=b""))
            if len(frames) == len(times):
                break
    return frames
