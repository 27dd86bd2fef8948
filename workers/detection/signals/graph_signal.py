"""The MissionHD graph signal: cue margins plus the temporal head."""

import numpy as np

from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput
from workers.missionhd.scorer import GraphScorer
from workers.missionhd.temporal_head import ALERT_MARGIN, LOG_ODDS_PER_COSINE


class GraphSignal:
    def __init__(self, scorer: GraphScorer) -> None:
        self._scorer = scorer
        self._temporal_state = scorer.create_temporal_state()
        self._previous_vectors: np.ndarray | None = None
        self._margins = self._temporal_log_odds = np.zeros(len(scorer.labels), np.float32)
        self.crop_lead = np.zeros_like(self._margins)
        """How much higher the log-odds would be from the motion crop alone."""

    def update(self, observation: Observation) -> SignalOutput:
        vectors, previous = observation.vectors, self._previous_vectors
        if previous is None or not np.array_equal(previous, vectors):
            margins = self._scorer.compute_margins(vectors)
            if previous is None or not np.array_equal(previous[0], vectors[0]):
                self._temporal_log_odds = self._temporal_state.process_frame(vectors[0], margins[0])
            self._margins = margins.mean(axis=0)
            self.crop_lead = LOG_ODDS_PER_COSINE * np.maximum(margins[-1] - self._margins, 0)
            self._previous_vectors = vectors
        return SignalOutput(LOG_ODDS_PER_COSINE * (self._margins - ALERT_MARGIN) + self._temporal_log_odds)
