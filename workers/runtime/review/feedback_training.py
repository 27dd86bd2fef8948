"""Refines the active profile from the operator's feedback."""

from collections import defaultdict

from schemas.definitions import Definitions, Lists, normalize_phrase
from schemas.errors import InputError
from schemas.events import IncidentRecord
from schemas.limits import MAX_ENTRIES
from schemas.profiles import Manifest, Profile
from schemas.reviews import ReviewFit
from schemas.storage import Store
from schemas.tasks import RefineResult, TaskProgressCallback
from workers.inference.protocols import Encoder
from workers.pipeline.observation_format import deserialize_observations
from workers.pipeline.profile_training import LabelledClip, ProfileTrainingResult, learn_profile
from workers.runtime.stored_models import load_active_profile
from workers.runtime.stored_observations import read_incident_observations
from workers.suvad.evidence_fit import ReviewExample, describe_fit, fit_evidence


def refine_from_feedback(store: Store, encoder: Encoder, progress: TaskProgressCallback) -> RefineResult:
    base_id, edit_revision = store.profiles.get_active_id(), store.graphs.get_edit_revision()
    base_profile, _ = load_active_profile(store, encoder.name)
    records = store.incidents.list_with_feedback()
    lists = _merge_definitions(store, records)
    clips = [clip for record in records if (clip := _load_clip(store, encoder.name, record, lists))]
    graphs = store.graphs.list_all()
    unchanged = base_profile or Profile(Manifest(encoder=encoder.name))
    fits = _fit_reviews(records, unchanged)
    try:
        result = learn_profile(encoder, lists, clips, graphs, base_profile, lambda step, share: progress(share, step))
    except InputError as error:
        if not fits:
            raise
        result = ProfileTrainingResult(unchanged, [str(error)], accepted=False)
    notes = [*result.notes, *map(describe_fit, fits)]
    if count := len(records) - len(clips):
        notes.append(f"{count} judged incidents were skipped: their class is undefined, or their embeddings expired.")
    if not (result.accepted or fits):
        return RefineResult(accepted=False, notes=notes)
    profile_id = store.profiles.save_profile(
        (result.profile if result.accepted else unchanged).replace_review_fits(fits)
    )
    store.profiles.activate_profile(profile_id, expected_id=base_id, edit_revision=edit_revision)
    return RefineResult(accepted=True, notes=notes, profile_id=profile_id, previous_profile_id=base_id)


def _fit_reviews(records: list[IncidentRecord], profile: Profile) -> list[ReviewFit]:
    """Return the fits that differ from those of `profile`, and do not have fewer examples."""
    examples: defaultdict[str, list[ReviewExample]] = defaultdict(list)
    for record in records:
        if record.review:
            examples[record.review.model].append((record.review.default_evidence, record.true_label == record.label))
    active = profile.manifest.review_fits
    counts = {fit.model: fit.example_count for fit in active}
    fits = (fit_evidence(model, rows) for model, rows in examples.items() if len(rows) >= counts.get(model, 0))
    return [fit for fit in fits if fit and fit not in active]


def _merge_definitions(store: Store, records: list[IncidentRecord]) -> Lists:
    """Merge the global definitions with the overrides of the streams in `records`."""
    overrides = store.definitions.get_overrides()
    stream_ids = dict.fromkeys(record.stream_id for record in records)
    sources = [store.definitions.get(), *(overrides[stream_id] for stream_id in stream_ids if stream_id in overrides)]
    abnormal = {normalize_phrase(phrase): phrase for lists in sources for phrase in lists.abnormal}
    normal = {normalize_phrase(phrase): phrase for lists in sources for phrase in lists.normal}
    only_normal = [phrase for key, phrase in normal.items() if key not in abnormal]
    lists = Lists(normal=only_normal[:MAX_ENTRIES], abnormal=list(abnormal.values())[:MAX_ENTRIES])
    conditions, warnings = {**each.conditions for each in sources}, [*each.warnings for each in sources]
    return Definitions(**dict(lists), conditions=conditions, warnings=warnings)


def _load_clip(store: Store, encoder_name: str, record: IncidentRecord, lists: Lists) -> LabelledClip | None:
    true_label = record.true_label and normalize_phrase(record.true_label)
    labels = frozenset(label for label in lists.abnormal if normalize_phrase(label) == true_label)
    if true_label and not labels and true_label not in map(normalize_phrase, lists.normal):
        return None
    if evidence := store.incidents.read_evidence(record.id, "observations"):
        observations = deserialize_observations(evidence, encoder_name)
    else:  # The incident is still open, or its worker died.
        observations = read_incident_observations(store.history, record, encoder_name)
    return LabelledClip(observations, labels) if observations else None
