"""Builds an incident's explanation text from its evidence."""

from collections.abc import Sequence

from schemas.definitions import UNUSUAL, normalize_phrase
from schemas.incidents import Incident, Status
from schemas.reviews import Verdict
from workers.missionhd.phrase_analysis import contains_any_phrase, split_qualifiers

REVIEW_SENTENCES: dict[Status, str] = {
    "confirmed": "Review saw it too.",
    "suspected": "Review could neither confirm nor dismiss it.",
    "dismissed": "Review saw no sign of it.",
}


def explain_incident(
    incident: Incident, cues: Sequence[str], status: Status, verdict: Verdict | None, error: str | None
) -> str:
    label, is_unusual = incident.label, normalize_phrase(incident.label) == UNUSUAL
    parts = [_describe_trigger(incident, is_unusual)]
    if verdict is None:
        parts.append(f"The review failed: {error.rstrip('.')}." if error else "It has not been reviewed.")
        return " ".join(parts)
    parts.append(REVIEW_SENTENCES[status])
    if is_unusual or status == "dismissed" or has_supporting_caption(verdict, label, cues):
        introduction = "It describes the scene as"
    elif contains_any_phrase(verdict.caption, [event for event, _ in split_qualifiers(label)]):
        introduction = "Its caption names the event, but not the rule's place or time"
    elif status == "confirmed":
        introduction = "Its caption, which is a separate answer, omits the event"
    else:
        introduction = "Its caption does not support the alert"
    return " ".join([*parts, f"{introduction}: “{verdict.caption}”"] if verdict.caption else parts)


def has_supporting_caption(verdict: Verdict, label: str, cues: Sequence[str]) -> bool:
    without_preposition = [f"{event} {qualifier.partition(' ')[2]}" for event, qualifier in split_qualifiers(label)]
    return label in verdict.supported or contains_any_phrase(verdict.caption, [label, *without_preposition, *cues])


def _describe_trigger(incident: Incident, is_unusual: bool) -> str:
    if is_unusual:
        return "The picture departs from what is normal for this camera."
    rule = f"Matches the rule “{incident.label}”"
    if incident.source == "patrol":
        return f"{rule}, found when review patrolled the stream."
    cue = incident.paths[0].split(" → ")[0] if incident.paths else incident.label
    return f"{rule}." if cue == incident.label else f"{rule}: the picture resembles {cue}."
