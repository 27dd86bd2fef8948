"""A watch worker's copy of the configuration, and the detection models built from it."""

from concurrent.futures import Executor
from math import inf

from schemas.definitions import Definitions, normalize_phrase
from schemas.graphs import Graph
from schemas.profiles import Profile
from schemas.storage import Store
from schemas.storage.definitions import DEFAULT_DEFINITIONS
from schemas.storage.marks import get_mark_scope
from schemas.streams import FINISHED_STATES, Stream
from schemas.tasks import GenerateRequest
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark
from workers.inference.protocols import Encoder
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.stored_marks import load_marks
from workers.runtime.stored_models import load_active_profile
from workers.runtime.watch.model_cache import GLOBAL_SCOPE, ModelCache, ModelInputs

GRAPH_RETRY_S = 900


def is_runnable(stream: Stream | None) -> bool:
    return stream is not None and not stream.paused and stream.state not in FINISHED_STATES


class ConfigCache:
    def __init__(self, store: Store, encoder: Encoder, executor: Executor, heartbeat: Heartbeat, clock: Clock) -> None:
        self.streams: dict[str, Stream] = {}
        self.camera_ids: list[str] = []
        self.upload_ids: list[str] = []
        """Like `camera_ids`, only the runnable ones, oldest first."""
        self._store = store
        self._encoder = encoder
        self._heartbeat = heartbeat
        self._clock = clock
        self._revisions: dict[str, int] = {}
        self._definitions = DEFAULT_DEFINITIONS
        self._overrides: dict[str, Definitions] = {}
        self._graphs: list[Graph] = []
        self._profile: Profile | None = None
        self._models = ModelCache(encoder, executor, heartbeat, clock)
        self._mark_revisions: dict[str, int] = {}
        self._marks: dict[str, tuple[EmbeddedMark, ...]] = {}
        self._graph_retry_times: dict[str, float] = {}
        self._models_with_saved_overlaps: dict[str, DetectionModel] = {}

    def refresh_entries(self) -> bool:
        """Reload whatever has a new revision. Return whether anything had one, or a model was built."""
        self._save_overlaps()
        revisions = self._store.get_revisions()
        changed = {name for name, revision in revisions.items() if revision != self._revisions.get(name)}
        if "streams" in changed:
            self.streams = {stream.id: stream for stream in self._store.streams.list_all()}
            runnable = list(filter(is_runnable, self.streams.values()))
            self.camera_ids = [stream.id for stream in runnable if stream.kind == "camera"]
            self.upload_ids = [stream.id for stream in runnable if stream.kind == "upload"]
        if "definitions" in changed:
            self._definitions, self._overrides = self._store.definitions.get(), self._store.definitions.get_overrides()
            self._models.retain_scopes({GLOBAL_SCOPE, *self._overrides})
        if "graphs" in changed:
            self._graphs = self._store.graphs.list_all()
            for graph in self._graphs:  # If it is deleted, it is requested again at once.
                self._graph_retry_times.pop(normalize_phrase(graph.label), None)
        if "profile" in changed:
            self._profile, error = load_active_profile(self._store, self._encoder.name)
            self._heartbeat.report_problem("profile", f"The profile is not in use: {error}." if error else None)
        if "marks" in changed:
            previous, current = self._mark_revisions, self._store.marks.get_revisions()
            self._marks = {key: marks for key, marks in self._marks.items() if previous[key] == current.get(key)}
            self._mark_revisions = current
        self._revisions = revisions
        has_new_model = self._models.collect_models()
        self.request_model(GLOBAL_SCOPE)
        return has_new_model or bool(changed)

    def wait_for_global_model(self) -> None:
        """Block until the first model is built, and raise its error if it fails."""
        if build := self._models.request_model(GLOBAL_SCOPE, self._get_inputs(GLOBAL_SCOPE)):
            build.result()
        self._models.collect_models()

    def request_model(self, stream_id: str) -> None:
        """Start to build the stream's model in the background, unless it is up to date."""
        self._models.request_model(self._get_scope(stream_id), self._get_inputs(stream_id))

    def get_model(self, stream_id: str) -> DetectionModel | None:
        """Return the stream's newest model, which can be outdated. Streams with the same definitions share it."""
        return self._models.get_model(self._get_scope(stream_id))

    def get_current_model(self, stream_id: str) -> DetectionModel | None:
        """Return the stream's model if it was built from the current definitions, graphs and profile."""
        return self._models.get_model(self._get_scope(stream_id), self._get_inputs(stream_id))

    def get_marks(self, stream: Stream) -> tuple[EmbeddedMark, ...]:
        """Return the stream's active marks. The result is the same object until they change."""
        scope = get_mark_scope(stream)
        if scope in self._mark_revisions and scope not in self._marks:
            self._marks[scope] = load_marks(self._store, self._encoder.name, scope)
        return self._marks.get(scope, ())

    def request_missing_graphs(self) -> None:
        """Submit a generation task for each class that is scored only from the words of its subject."""
        now = self._clock.monotonic()
        for model in filter(None, map(self.get_current_model, (GLOBAL_SCOPE, *self._overrides))):
            for label, graph in model.graphs.items():
                subject = model.definitions.get_conditions(label).subject
                if graph.source == "words" and now > self._graph_retry_times.get(normalize_phrase(subject), -inf):
                    request = GenerateRequest(label=subject, normal=list(model.normal_subjects))
                    self._store.tasks.submit_request(request, ttl_s=GRAPH_RETRY_S)
                    self._graph_retry_times[normalize_phrase(subject)] = now + GRAPH_RETRY_S

    def _save_overlaps(self) -> None:
        """Store the overlaps of each model that is new since the last call."""
        models = {
            scope: model for scope in (GLOBAL_SCOPE, *self._overrides) if (model := self._models.get_model(scope))
        }
        for scope, model in models.items():
            if model is not self._models_with_saved_overlaps.get(scope):
                self._store.overlaps.update(model.definitions, model.scorer.find_overlaps())
        self._models_with_saved_overlaps = models

    def _get_scope(self, stream_id: str) -> str:
        return stream_id if stream_id in self._overrides else GLOBAL_SCOPE

    def _get_inputs(self, stream_id: str) -> ModelInputs:
        definitions = self._overrides.get(stream_id, self._definitions)
        revisions = self._revisions["graphs"], self._revisions["profile"]
        return ModelInputs(definitions.version, *revisions, definitions, self._graphs, self._profile)
