"""Parsing of an incident's Redis hash.

Detection writes the JSON in `body`, and the operator writes `acknowledged`, `keep` and `feedback`, so neither
overwrites the other. `snapshot`, `clip` and `observations` are file names, each with its size in a `..._bytes` field.
"""

from datetime import UTC, datetime

from pydantic_core import from_json

from schemas.events import IncidentRecord


def parse_record(fields: dict[str, str]) -> IncidentRecord:
    return IncidentRecord(
        **from_json(fields["body"]),
        stream_name=fields["stream_name"],
        created_at=datetime.fromtimestamp(int(fields["created_ms"]) / 1000, UTC),
        acknowledged=bool(fields.get("acknowledged")),
        keep=bool(fields.get("keep")),
        feedback=from_json(fields["feedback"]) if fields.get("feedback") else None,
        has_snapshot=bool(fields.get("snapshot")),
        has_clip=bool(fields.get("clip")),
    )
