"""The models of one command. Each is loaded on first use."""

import threading
from collections.abc import Sequence
from functools import cached_property

from schemas.definitions import UNUSUAL, Definitions, Lists, normalize_phrase
from schemas.errors import InputError, VlmError
from schemas.graph_resolution import find_entry_graph, resolve_graphs
from schemas.graphs import Graph
from schemas.profiles import Profile
from schemas.settings import ModelSettings
from service.components import ComponentFactory
from service.terminal import print_note, print_warning
from workers.detection.detection_model import DetectionModel
from workers.inference.embedding_cache import CachedEncoder
from workers.inference.factory import DEFAULT_VLM
from workers.inference.protocols import Encoder, VisionModels, Vlm
from workers.missionhd.generation.generator import generate_graph, load_cached_graph
from workers.missionhd.library.lookup import find_graph
from workers.pipeline.model_builder import build_detection_model


class LazyVlm:
    """An in-process VLM that loads on its first call. If it cannot be loaded, every call raises `VlmError`."""

    concurrency = 1

    def __init__(self, factory: ComponentFactory, settings: ModelSettings) -> None:
        self.name = settings.vlm_model or DEFAULT_VLM
        self._factory = factory
        self._settings = settings
        self._lock = threading.Lock()
        self._model: Vlm | None = None
        self._load_error: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Can download the model. If that fails, so does every call, and nothing is cached under the value returned."""
        try:
            return self._factory.compute_vlm_fingerprint(self._settings)
        except InputError as error:
            self._load_error = str(error)
            return "unavailable"

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        return self._get_model().generate_text(jpegs, prompt, max_tokens, deadline)

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        return self._get_model().score_questions(jpegs, questions, deadline)

    def _get_model(self) -> Vlm:
        with self._lock:
            if self._load_error is None:
                try:
                    self._model = self._model or self._factory.load_vlm(self._settings)
                    return self._model
                except (InputError, VlmError) as error:
                    self._load_error = str(error)
            raise VlmError(self._load_error)


class ModelProvider:
    def __init__(self, factory: ComponentFactory, settings: ModelSettings) -> None:
        self.settings = settings
        self.vlm: Vlm = factory.load_vlm(settings) if settings.vlm_url else LazyVlm(factory, settings)
        self._factory = factory

    @cached_property
    def encoder(self) -> Encoder:
        return CachedEncoder(self._factory.load_encoder(self.settings), self.settings.cache_dir)

    @cached_property
    def vision_models(self) -> VisionModels:
        factory, settings = self._factory, self.settings
        return VisionModels(self.encoder, factory.load_detector(settings), factory.load_video_encoder(settings))

    def build_detection_model(self, lists: Lists, profile: Profile | None) -> DetectionModel:
        if profile:
            profile.require_encoder(self.encoder.name)
        definitions = Definitions(**dict(lists))
        return build_detection_model(self.encoder, definitions, self.generate_missing_graphs(lists, profile), profile)

    def generate_missing_graphs(self, lists: Lists, profile: Profile | None = None) -> list[Graph]:
        """Generate graphs for the subjects that have none in the profile or the library."""
        definitions = Definitions(**dict(lists))
        resolved = resolve_graphs([], profile)
        subjects = dict.fromkeys(
            each.subject
            for label in lists.abnormal
            if not (each := definitions.get_conditions(label)).objects
            and not find_entry_graph(label, each.subject, resolved)
        )
        labels = [label for label in subjects if normalize_phrase(label) != UNUSUAL]
        unmatched = [label for label in labels if find_graph(label, self.encoder).source == "words"]
        normal = [each.subject for each in definitions.list_normal_conditions()]
        return [graph for label in unmatched if (graph := self._generate_graph(label, normal))]

    def _generate_graph(self, label: str, normal: list[str]) -> Graph | None:
        if graph := load_cached_graph(label, normal, self.vlm.fingerprint, self.encoder, self.settings.cache_dir):
            return graph
        print_note(f"'{label}' is not in the library, so the language model is generating its cues, which are cached.")
        try:
            return generate_graph(label, normal, self.vlm, self.encoder, self.settings.cache_dir)
        except VlmError as error:
            print_warning(f"'{label}' is scored by its own words alone, which lowers recall: {error}")
            return None
