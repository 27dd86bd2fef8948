"""Extracts the embeddings of marks from a stream's stored observations, and loads them."""

import time

from schemas.errors import InputError
from schemas.incidents import Incident
from schemas.marks import Mark
from schemas.sampling import SLOT_INTERVAL_S
from schemas.storage import Store
from schemas.storage.errors import UnavailableError
from workers.detection.marks import SCENE_RADIUS_S, EmbeddedMark, embed_mark
from workers.detection.observations import Observation
from workers.pipeline.observation_format import deserialize_observations
from workers.runtime.stored_observations import read_observations

WRITE_TIMEOUT_S = 2.0
"""An alert can be stored this long before the observations that caused it."""
POLL_INTERVAL_S = 0.2


def activate_mark(store: Store, encoder_name: str, scope: str, mark: Mark) -> Mark:
    """Store the embeddings of the pending `mark`, or the reason why it has none."""
    try:
        store.marks.resolve_mark(scope, mark, _extract_embeddings(store, encoder_name, mark))
    except (InputError, UnavailableError, OSError) as error:
        store.marks.resolve_mark(scope, mark, reason=str(error))
    return mark


def load_marks(store: Store, encoder_name: str, scope: str) -> tuple[EmbeddedMark, ...]:
    """Return the active marks of `scope`, except those from another encoder."""
    marks = (EmbeddedMark.from_bytes(mark, data, encoder_name) for mark, data in store.marks.load_active(scope))
    return tuple(filter(None, marks))


def _extract_embeddings(store: Store, encoder_name: str, mark: Mark) -> bytes:
    if store.definitions.get(mark.stream_id).get_conditions(mark.label).objects:
        raise InputError("its rule is decided by tracked objects, which marks do not affect")
    incident = store.incidents.get(mark.incident_id)
    if incident is None or not (observations := _read_surroundings(store, encoder_name, incident)):
        raise InputError("the incident's embeddings have expired, or were not stored")
    return embed_mark(incident, mark.true_label, observations).to_bytes(encoder_name)


def _read_surroundings(store: Store, encoder_name: str, incident: Incident) -> list[Observation]:
    """Read the observations around the peak. Once the history has expired, only the incident's own are left."""
    from_s, to_s = incident.peak_s - SCENE_RADIUS_S, incident.peak_s + SCENE_RADIUS_S
    deadline = time.monotonic() + WRITE_TIMEOUT_S
    while True:
        observations = list(read_observations(store.history, incident.stream_id, encoder_name, from_s, to_s))
        if any(abs(observation.t - incident.peak_s) < SLOT_INTERVAL_S / 2 for observation in observations):
            return observations
        if evidence := store.incidents.read_evidence(incident.id, "observations"):
            return deserialize_observations(evidence, encoder_name)
        if time.monotonic() > deadline:
            return []
        time.sleep(POLL_INTERVAL_S)
