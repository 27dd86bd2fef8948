"""Runs "try it" on stored observations, or on the file of an upload if they lack what the rules need."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from schemas.sampling import GAP_S
from schemas.settings import DetectionSettings
from schemas.storage import Store
from schemas.storage.marks import get_mark_scope
from schemas.storage.streams import get_upload_file_name
from schemas.streams import Stream, get_utc_now
from schemas.tasks import Trial
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.state import get_wall_time
from workers.detection.observations import Observation, ObservationBuilder
from workers.inference.protocols import VisionModels
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.replay import replay_observations
from workers.pipeline.sample_format import EmbeddedSample
from workers.pipeline.verifier import Verifier
from workers.runtime.stored_marks import load_marks
from workers.runtime.stored_observations import read_observations
from workers.types import InferencePlan, SamplingConfig, Verification, VerificationRequest
from workers.video.clips.frame_extractor import FrameExtractor
from workers.video.pool.messages import FileEnded


class TrialRunner:
    """Accumulates the results of the streams in `trial`."""

    def __init__(
        self, store: Store, models: VisionModels, model: DetectionModel, settings: DetectionSettings, cache_dir: Path
    ) -> None:
        self.trial = Trial(incidents=[], analysed_s=0)
        self._store = store
        self._models = models
        self._model = model
        self._plan = model.inference_plan
        self._settings = settings
        self._cache_dir = cache_dir
        self._verifier = Verifier(models, cache_dir)

    def add_stream(self, stream: Stream, last_s: float) -> None:
        origin = stream.created_at if stream.kind == "camera" else None
        observations = self._read_stream(stream, (get_utc_now() - origin).total_seconds() - last_s if origin else 0)
        marks = load_marks(self._store, self._models.encoder.name, get_mark_scope(stream))
        with ExitStack() as resources:
            start_time, verify = origin or stream.start_time, self._create_verify_function(stream, resources)
            scores, incidents = replay_observations(
                observations, self._model, stream.rules, self._settings, stream.id, start_time, marks, verify
            )
        for incident in incidents:
            incident.started_at = get_wall_time(origin, incident.start_s)
            incident.ended_at = get_wall_time(origin, incident.end_s)
        self.trial.incidents += incidents
        unwatched_s = sum(end_s - start_s for start_s, end_s in self._store.history.find_gaps(scores))
        self.trial.analysed_s += scores[-1].t - scores[0].t - unwatched_s if scores else 0

    def _has_file(self, stream: Stream) -> bool:
        return stream.kind == "upload" and self._store.media.has_file(get_upload_file_name(stream.id))

    def _create_verify_function(
        self, stream: Stream, resources: ExitStack
    ) -> Callable[[VerificationRequest], Verification | None]:
        """The function opens the stream's file at its first call, and adds a warning if it cannot answer."""

        @cache
        def open_extractor() -> FrameExtractor | None:
            if not self._has_file(stream):
                return None
            path = resources.enter_context(self._store.media.open_local_copy(get_upload_file_name(stream.id)))
            return FrameExtractor(path, stream.rules)

        def verify_candidate(request: VerificationRequest) -> Verification | None:
            if extractor := open_extractor():
                request = replace(request, jpegs=tuple(map(extractor.extract_jpeg, request.jpegs)))
                if verification := self._verifier.verify_candidate(request, stream.rules):
                    return verification
            reason = self._verifier.error if extractor else "its frames are not stored"
            warning = f"Some candidates in {stream.name!r} were not verified, so incidents can differ: {reason}."
            if warning not in self.trial.warnings:
                self.trial.warnings.append(warning)
            return None

        return verify_candidate

    def _read_stream(self, stream: Stream, from_s: float) -> Iterator[Observation]:
        def read_stored() -> Iterator[Observation]:
            return read_observations(self._store.history, stream.id, self._models.encoder.name, from_s)

        if self._has_file(stream) and not all(
            observation.plan.covers_plan(self._plan) for observation in read_stored()
        ):
            return self._observe_upload(stream)
        return self._warn_if_uncovered(stream, read_stored())

    def _observe_upload(self, stream: Stream) -> Iterator[Observation]:
        builder = ObservationBuilder()
        config = SamplingConfig.from_rules(self._models.encoder.input_px, stream.rules, self._plan)
        with self._store.media.open_local_copy(get_upload_file_name(stream.id)) as path:
            for _, message in embed_files(self._models, [path], self._cache_dir, config):
                if isinstance(message, EmbeddedSample):
                    yield from filter(None, [builder.add_sample(message.sample, message.vectors)])
                elif isinstance(message, FileEnded) and message.error:
                    self.trial.warnings.append(f"The result for {stream.name!r} is incomplete: {message.error}.")

    def _warn_if_uncovered(self, stream: Stream, observations: Iterable[Observation]) -> Iterator[Observation]:
        """Yield `observations`, and then warn about the duration in which they lack what the rules need."""
        stored_plan: InferencePlan | None = None
        uncovered_s, last_t = 0.0, 0.0
        for observation in observations:
            if not observation.plan.covers_plan(self._plan):
                stored_plan = observation.plan
                uncovered_s += interval_s if (interval_s := observation.t - last_t) <= GAP_S else 0
            last_t = observation.t
            yield observation
        if stored_plan:
            is_missing_embeddings = self._plan.embeds_motion and not stored_plan.embeds_motion
            missing = "embeddings of its motion" if is_missing_embeddings else "object detections for these rules"
            self.trial.warnings.append(
                f"{uncovered_s:.0f} s of the stored footage of {stream.name!r} has no {missing}, so events there "
                "can be missing from the result. Save the rules, or upload a recording and try them on that."
            )
