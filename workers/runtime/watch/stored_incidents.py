"""Matches the incidents of an upload's new analysis to the stored ones, so that they keep their ids and annotations."""

from collections.abc import Iterable

from schemas.events import IncidentRecord
from schemas.incidents import Incident
from workers.detection.results import IncidentUpdate


class StoredIncidents:
    def __init__(self, records: Iterable[IncidentRecord]) -> None:
        self.records = {record.id: record for record in records}
        self._deferred: dict[str, IncidentUpdate] = {}
        self._saved_ids: set[str] = set()

    def defer_update(self, update: IncidentUpdate) -> bool:
        """Retain `update` for `match_updates` if its incident may match a stored one. Return whether it may."""
        incident = update.incident
        previous = self._deferred.get(incident.id)
        if incident.id in self._saved_ids or not (previous or self._has_candidate(incident)):
            self._saved_ids.add(incident.id)
            return False
        snapshot = update.snapshot or (previous.snapshot if previous else None)
        self._deferred[incident.id] = IncidentUpdate("closed", incident, snapshot)
        return True

    def match_updates(self) -> tuple[list[tuple[IncidentUpdate, IncidentRecord | None]], list[IncidentRecord]]:
        """Return each deferred update with the record that it replaces, and the records that nothing matches.

        New rules can shift an incident's start, and so its id. It then matches a record of its class that it overlaps.
        """
        unmatched = {key: record for key, record in self.records.items() if key not in self._deferred}
        updates = []
        for incident_id, update in self._deferred.items():
            overlapping = (record for record in unmatched.values() if _overlaps(record, update.incident))
            if record := self.records.get(incident_id) or max(overlapping, key=_rank_annotations, default=None):
                unmatched.pop(record.id, None)
                update = IncidentUpdate("closed", _inherit_identity(update.incident, record), update.snapshot)
            updates.append((update, record))
        return updates, list(unmatched.values())

    def _has_candidate(self, incident: Incident) -> bool:
        return incident.id in self.records or any(
            record.label == incident.label and _get_end_s(record) > incident.start_s for record in self.records.values()
        )


def _get_end_s(incident: Incident) -> float:
    return incident.end_s or incident.peak_s


def _overlaps(left: Incident, right: Incident) -> bool:
    return left.label == right.label and max(left.start_s, right.start_s) < min(_get_end_s(left), _get_end_s(right))


def _rank_annotations(record: IncidentRecord) -> tuple[bool, bool, bool]:
    return record.feedback is not None, record.keep, record.acknowledged


def _inherit_identity(incident: Incident, record: IncidentRecord) -> Incident:
    """Copy the record's id, and its verdict if `incident` has none."""
    lacks_verdict = incident.status == "suspected" and record.status != "suspected"
    names = ("id", "status", "score", "explanation") if lacks_verdict else ("id",)
    return incident.model_copy(update={name: getattr(record, name) for name in names})
