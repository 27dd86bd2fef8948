"""Reads a stream's stored observations."""

from collections.abc import Iterator
from math import inf

from schemas.incidents import Incident
from schemas.storage.stream_history import StreamHistory
from workers.detection.observations import Observation
from workers.pipeline.observation_format import deserialize_observations

TRAINING_MARGIN_S = 60.0
"""How much of an incident, on each side of its peak, is kept for refinement."""


def read_observations(
    history: StreamHistory, stream_id: str, encoder_name: str, from_s: float = 0, to_s: float = inf
) -> Iterator[Observation]:
    """Yield the observations in time order, with one file in memory at a time."""
    last_s = -inf
    for data in history.read_observation_files(stream_id, from_s, to_s):
        for observation in deserialize_observations(data, encoder_name):
            if from_s <= observation.t <= to_s and observation.t > last_s:
                last_s = observation.t
                yield observation


def read_incident_observations(history: StreamHistory, incident: Incident, encoder_name: str) -> list[Observation]:
    from_s = max(incident.start_s, incident.peak_s - TRAINING_MARGIN_S)
    to_s = min(inf if incident.end_s is None else incident.end_s, incident.peak_s + TRAINING_MARGIN_S)
    return list(read_observations(history, incident.stream_id, encoder_name, from_s, to_s))
