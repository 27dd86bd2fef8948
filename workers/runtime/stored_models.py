"""Builds detection models from the stored graphs and the active profile."""

from schemas.definitions import Definitions, Lists
from schemas.errors import InputError
from schemas.profiles import Profile
from schemas.storage import Store
from workers.detection.detection_model import DetectionModel
from workers.inference.protocols import Encoder
from workers.pipeline.model_builder import build_detection_model


def load_active_profile(store: Store, encoder_name: str) -> tuple[Profile | None, InputError | None]:
    """Return the active profile, or the error if it is damaged or belongs to another encoder."""
    try:
        if profile := store.profiles.load_active():
            profile.require_encoder(encoder_name)
    except InputError as error:
        return None, error
    return profile, None


def build_preview_model(store: Store, encoder: Encoder, lists: Lists) -> DetectionModel:
    """Build the model that the watch workers would use if `lists` were saved."""
    profile, _ = load_active_profile(store, encoder.name)
    definitions = Definitions(**dict(lists) | {"version": 0})
    return build_detection_model(encoder, definitions, store.graphs.list_all(), profile)
