"""The quick tasks, which need a watch worker's encoder or its network route to the cameras."""

from dataclasses import asdict, dataclass

from pydantic import BaseModel

from schemas.definitions import Definitions, Lists
from schemas.errors import InputError
from schemas.profiles import Manifest
from schemas.storage import Store
from schemas.tasks import (
    ClassGraphs,
    GraphsRequest,
    MarkRequest,
    Overlaps,
    OverlapsRequest,
    ProbeRequest,
    ProbeResult,
    ProfileRequest,
    TaskProgressCallback,
    TaskRequest,
)
from workers.inference.protocols import Encoder
from workers.pipeline.model_builder import build_detection_model
from workers.runtime.stored_marks import activate_mark
from workers.runtime.stored_models import build_preview_model
from workers.video.sources.camera_probe import probe_camera


@dataclass(frozen=True)
class WatchTaskHandler:
    store: Store
    encoder: Encoder

    def __call__(self, request: TaskRequest, progress: TaskProgressCallback) -> BaseModel:
        match request:
            case ProbeRequest():
                if (url := self.store.streams.get_source_url(request.source_id)) is None:
                    return ProbeResult(ok=False, reason="the test waited too long for a worker: try again")
                return ProbeResult(**asdict(probe_camera(url)))
            case GraphsRequest():
                return self._resolve_graphs(request.lists)
            case OverlapsRequest():
                overlaps = build_preview_model(self.store, self.encoder, request.definitions).scorer.find_overlaps()
                self.store.overlaps.update(request.definitions, overlaps)
                return Overlaps(normal_subjects=overlaps)
            case MarkRequest():
                return activate_mark(self.store, self.encoder.name, request.scope, request.mark)
            case ProfileRequest():
                return self._validate_profile(request.profile_id)
        raise NotImplementedError(request.kind)

    def _resolve_graphs(self, lists: Lists) -> ClassGraphs:
        preview = build_preview_model(self.store, self.encoder, lists)
        graphs = preview.graphs | {label: matcher.graph for label, matcher in preview.subject_matchers.items()}
        unrefined = []
        if labels := [label for label, graph in preview.graphs.items() if graph.refined]:
            model = build_detection_model(self.encoder, Definitions(abnormal=labels), self.store.graphs.list_all())
            unrefined = [model.graphs[label] for label in labels]
        return ClassGraphs(graphs=[graphs[label] for label in lists.abnormal if label in graphs], unrefined=unrefined)

    def _validate_profile(self, profile_id: str) -> Manifest:
        """Build a model from the profile, so that an unusable one never reaches a camera."""
        profile = self.store.profiles.load_profile(profile_id)
        profile.require_encoder(self.encoder.name)
        lists = profile.manifest.definitions or self.store.definitions.get()
        definitions = Definitions(**dict(lists))
        try:
            build_detection_model(self.encoder, definitions, profile=profile)
        except InputError:
            raise
        except ValueError, LookupError:
            raise InputError("the profile is damaged: an array is missing or has the wrong shape") from None
        return profile.manifest
