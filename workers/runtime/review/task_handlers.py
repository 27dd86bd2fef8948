"""The slow tasks. They run in a review worker, where they cannot take the GIL from the cameras' encoder."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from schemas import tasks
from schemas.definitions import ParsedProse
from schemas.errors import VlmError
from schemas.graphs import Graph
from schemas.settings import DetectionSettings
from schemas.storage import Store
from schemas.storage.errors import UnavailableError
from schemas.tasks import TaskProgressCallback
from workers.inference.protocols import Encoder, ObjectDetector, VideoEncoder, VisionModels, Vlm
from workers.missionhd.generation.generator import generate_graph
from workers.runtime.review.trials import TrialRunner
from workers.runtime.review.vlm_monitor import LowPriorityVlm
from workers.runtime.stored_models import build_preview_model
from workers.suvad.example_captioning import extract_example_frames, propose_entries
lazy from workers.runtime.review.feedback_training import refine_from_feedback

log = logging.getLogger(__name__)

type ProseParser = Callable[[str, bool], ParsedProse]
"""Takes the text and `is_partial`."""


@dataclass(frozen=True)
class ReviewTaskHandler:
    """One thread calls it for each task queue."""

    store: Store
    get_vlm: Callable[[], Vlm]
    get_encoder: Callable[[], Encoder]
    detector: ObjectDetector
    video_encoder: VideoEncoder
    detection: DetectionSettings
    cache_dir: Path
    wait_for_idle: Callable[[], object]
    parse_prose: ProseParser
    active_queues: set[str] = field(default_factory=set)

    def __call__(self, request: tasks.TaskRequest, progress: TaskProgressCallback) -> BaseModel:
        self.active_queues.add(request.queue)
        try:
            return self._handle_request(request, progress)
        except VlmError as error:
            raise UnavailableError(f"this needs the vision-language model, but {error}") from None
        finally:
            self.active_queues.discard(request.queue)

    def _handle_request(self, request: tasks.TaskRequest, progress: TaskProgressCallback) -> BaseModel:
        match request:
            case tasks.ProseRequest():
                return self.parse_prose(request.text, request.is_partial)
            case tasks.ExamplesRequest():
                with self.store.media.open_local_copy(request.file) as path:
                    jpegs = extract_example_frames(path)
                entries = propose_entries(jpegs, request.side, self.get_vlm(), self.get_encoder())
                return tasks.Proposal(side=request.side, entries=entries)
            case tasks.GenerateRequest():
                return self.store.graphs.get(request.label) or self._generate_graph(request)
            case tasks.TrialRequest():
                return self._run_trial(request, progress)
            case tasks.RefineRequest():
                return refine_from_feedback(self.store, self.get_encoder(), progress)
        raise NotImplementedError(request.kind)

    def _generate_graph(self, request: tasks.GenerateRequest) -> Graph:
        vlm = LowPriorityVlm(self.get_vlm(), self.wait_for_idle)
        graph = generate_graph(request.label, request.normal, vlm, self.get_encoder(), self.cache_dir)
        if graph.source == "generated":
            self.store.graphs.put_if_absent(graph)
            log.info("Generated a graph for %r.", request.label)
        return graph

    def _run_trial(self, request: tasks.TrialRequest, progress: TaskProgressCallback) -> tasks.Trial:
        encoder = self.get_encoder()
        model = build_preview_model(self.store, encoder, request.lists)
        models = VisionModels(encoder, self.detector, self.video_encoder)
        runner = TrialRunner(self.store, models, model, self.detection, self.cache_dir)
        for index, stream in enumerate(filter(None, map(self.store.streams.get, request.stream_ids))):
            progress(index / len(request.stream_ids), stream.name)
            runner.add_stream(stream, request.last_s)
        return runner.trial
