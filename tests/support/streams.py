"""Drives a `StreamAnalyzer` with solid-colour frames, on a virtual clock and without decoding."""

from bisect import bisect_left
from functools import cache

import numpy as np

from schemas.definitions import Definitions
from schemas.rules import Rules
from schemas.sampling import SAMPLE_INTERVAL_S, SAMPLES_PER_S
from schemas.settings import DetectionSettings
from tests.support.fakes import ColourEncoder, ScriptedVlm
from tests.support.videos import draw_frame
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.images import encode_jpeg
from workers.pipeline.model_builder import build_detection_model
from workers.suvad.reviewer import Reviewer
from workers.types import Motion, Sample

ENCODER = ColourEncoder()
RED, BLUE, GREY = "a red screen", "a blue screen", "a grey screen"


@cache
def build_colour_model(abnormal=(RED,), normal=(GREY,), version=1):
    return build_detection_model(ENCODER, Definitions(abnormal=list(abnormal), normal=list(normal), version=version))


@cache
def create_scene(colour, share=1.0):
    """Return the image, JPEG and vectors of a grey frame of which the fraction `share` is `colour`."""
    image = draw_frame("grey", 0, (800, 16), moving=False)
    image[:, : round(800 * share)] = draw_frame(colour, 0, (1, 1), moving=False)
    solid_vectors = ENCODER.embed_images([draw_frame(name, 0, (8, 8), moving=False) for name in (colour, "grey")])
    vectors = np.array([[share, 1 - share]], np.float32) @ solid_vectors  # Exact, unlike a whole number of pixels.
    return image, encode_jpeg(image), vectors / np.linalg.norm(vectors)


class SimulatedStream:
    def __init__(self, model=None, rules=None, review="off", vlm=None, auto_answer=True, **analyzer_options):
        settings = DetectionSettings(review=review)
        model = model or build_colour_model()
        self.analyzer = StreamAnalyzer("cam", model, rules or Rules(), settings, **analyzer_options)
        self.scores = []
        self.updates = []
        self.windows = []
        self.pending_windows = []
        self.adjustments = []
        self._reviewer = Reviewer(vlm or ScriptedVlm(), lambda: ENCODER)
        self._auto_answer = auto_answer
        self._t = 0.0

    @property
    def incidents(self):
        return list({update.incident.id: update.incident for update in self.updates}.values())

    def play_scene(self, colour, duration_s, share=1.0, **motion):
        image, jpeg, vectors = create_scene(colour, share)
        for _ in range(round(duration_s * SAMPLES_PER_S)):
            sample = Sample(self._t, 0, [image], jpeg, jpeg, Motion(**{"moving_fraction": 0.1, **motion}))
            self.record_result(self.analyzer.process_sample(sample, vectors))
            self._t += SAMPLE_INTERVAL_S
        return self

    def end_stream(self):
        self.record_result(self.analyzer.interrupt())
        return self.answer_windows()

    def answer_windows(self, order=list):
        windows, self.pending_windows = self.pending_windows, []
        for window in order(windows):
            self.record_result(self.analyzer.apply_verdict(self._reviewer.review_window(window)))
        return self

    def record_result(self, result):
        self.scores += [result.score] if result.score else []
        self.updates += result.updates
        self.windows += result.windows
        self.pending_windows += result.windows
        self.adjustments += result.adjustments
        if self._auto_answer and self.pending_windows:
            self.answer_windows()


@cache
def find_red_share(min_score):
    """Return the smallest fraction of red that an uncalibrated stream scores at `min_score` or more."""

    def compute_score(step):
        return SimulatedStream().play_scene("red", 0.5, step / 10_000).scores[0].score

    return bisect_left(range(10_001), min_score, key=compute_score) / 10_000
