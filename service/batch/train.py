"""Trains a profile on a dataset's training videos, for `learn`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from schemas.datasets import LabelledVideo
from schemas.definitions import Lists, normalize_phrase
from schemas.errors import InputError, VlmError
from schemas.profiles import Manifest, Profile
from schemas.settings import TimezoneSettings
from service.batch.definition_proposals import GENERIC_LABELS, propose_lists
from service.batch.model_provider import ModelProvider
from service.batch.scan_request import compile_lists, warn_about_unlisted_labels
from service.batch.video_discovery import get_path_error
from service.evaluation.image_sequences import open_as_video_files
from service.terminal import ProgressBar, print_warning
from workers.detection.observations import Observation
from workers.pipeline.profile_training import LabelledClip, ProfileTrainingResult, learn_profile, observe_videos
from workers.pipeline.review_examples import review_video, select_videos
from workers.suvad.evidence_fit import ReviewExample, describe_fit, fit_evidence
from workers.suvad.reviewer import Reviewer


def train_profile(
    videos: Sequence[LabelledVideo], lists: Lists | None, models: ModelProvider, fits_review: bool
) -> tuple[ProfileTrainingResult, int]:
    """Return the training result and the number of videos used. Only video-level labels are used."""
    lists_are_proposed = lists is None
    with open_as_video_files(videos, models.settings.cache_dir) as paths:
        files = dict(zip(videos, paths, strict=True))
        observed = _embed_videos(files, models)
        if not observed:
            raise InputError("none of the training videos could be read")
        lists = lists or propose_lists({video: files[video] for video in observed}, models)
        lists = compile_lists(lists, TimezoneSettings().timezone)
        clips = _create_clips(observed, lists)
        result = _learn_graphs(clips, lists, lists_are_proposed, models)
        if fits_review:
            result = _add_review_fit(
                result, dict(zip(map(files.__getitem__, observed), clips, strict=True)), lists, models
            )
    return result, len(clips)


def _create_clips(observed: dict[LabelledVideo, list[Observation]], lists: Lists) -> list[LabelledClip]:
    label_map = {normalize_phrase(phrase): phrase for phrase in lists.abnormal}
    if len(lists.abnormal) == 1:
        label_map = dict.fromkeys(GENERIC_LABELS, lists.abnormal[0]) | label_map
    clips = [
        LabelledClip(observations, frozenset(label_map.get(normalize_phrase(label), label) for label in video.labels))
        for video, observations in observed.items()
    ]
    warn_about_unlisted_labels({label for clip in clips for label in clip.labels}, lists)
    return clips


def _learn_graphs(
    clips: list[LabelledClip], lists: Lists, lists_are_proposed: bool, models: ModelProvider
) -> ProfileTrainingResult:
    graphs = models.generate_missing_graphs(lists)
    try:
        with ProgressBar(1) as bar:
            return learn_profile(models.encoder, lists, clips, graphs, progress=bar.set_progress)
    except InputError as error:
        if not lists_are_proposed:
            raise
        profile = Profile(Manifest(encoder=models.encoder.name, definitions=lists, graphs=graphs))
        return ProfileTrainingResult(profile, [f"The profile contains only the proposed lists: {error}"], True)


def _add_review_fit(
    result: ProfileTrainingResult, clips: dict[Path, LabelledClip], lists: Lists, models: ModelProvider
) -> ProfileTrainingResult:
    model, reviewer = models.build_detection_model(lists, result.profile), Reviewer(models.vlm, lambda: models.encoder)
    paths, examples = select_videos(clips, model), list[ReviewExample]()
    try:
        with ProgressBar(1) as bar:
            for path in paths:
                bar.set_progress("Fitting review", len(examples) / len(paths))
                examples.append(review_video(path, clips[path], model, reviewer))
    except VlmError as error:
        print_warning(f"review's evidence is not fitted: {error}")
        return result
    if (fit := fit_evidence(models.vlm.name, examples)) is None:
        return result
    return replace(result, profile=result.profile.replace_review_fits([fit]), notes=[*result.notes, describe_fit(fit)])


def _embed_videos(files: dict[LabelledVideo, Path], models: ModelProvider) -> dict[LabelledVideo, list[Observation]]:
    errors = {video: get_path_error(path) for video, path in files.items()}
    readable = [video for video in files if not errors[video]]
    observed = {}
    with ProgressBar(len(readable)) as bar:
        paths = [files[video] for video in readable]
        results = (
            observe_videos(models.vision_models, paths, bar.update_video, models.settings.cache_dir) if paths else []
        )
        for video, observations in zip(readable, results, strict=True):
            bar.finish_video(files[video])
            if observations:
                observed[video] = observations
    for video in files:
        if video not in observed:
            reason = errors[video] or "it cannot be read completely; `watchword scan` reports why"
            print_warning(f"{video.name} is left out: {reason}")
    return observed
