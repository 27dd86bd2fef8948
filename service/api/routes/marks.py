"""The marks that feedback creates."""

import time

from fastapi import APIRouter
from pydantic import Field

from schemas.base import Model
from schemas.events import IncidentRecord
from schemas.marks import Mark
from schemas.storage import Store
from schemas.storage.marks import get_mark_scope
from schemas.streams import get_utc_now
from schemas.tasks import MarkRequest
from service.api.dependencies import StoreDependency, StreamDependency, require_found

router = APIRouter(prefix="/streams/{stream_id}/marks", tags=["incidents"])

ACTIVATION_TIMEOUT_S = 3.0
POLL_INTERVAL_S = 0.02
MARK_TASK_TTL_S = 7 * 24 * 3600


class MarkList(Model):
    marks: list[Mark] = Field(description="Newest first.")


@router.get("")
def list_marks(stream: StreamDependency, store: StoreDependency) -> MarkList:
    """List a camera's marks. For an upload, list the marks of all uploads: each applies to any upload of its scene."""
    return MarkList(marks=store.marks.list_marks(get_mark_scope(stream)))


@router.delete("/{incident_id}", status_code=204)
def delete_mark(incident_id: str, stream: StreamDependency, store: StoreDependency) -> None:
    """Delete a mark. Its incident keeps the feedback, which refinement still uses."""
    require_found(store.marks.get_mark(get_mark_scope(stream), incident_id), "mark")
    store.marks.delete_marks(get_mark_scope(stream), [incident_id])


def update_mark(store: Store, incident: IncidentRecord) -> None:
    """Make the mark of `incident` agree with its feedback.

    If a watch worker is running, wait for the activation, so that the mark applies to the caller's next upload.
    """
    if (stream := store.streams.get(incident.stream_id)) is None:
        return
    scope = get_mark_scope(stream)
    if incident.feedback is None:
        store.marks.delete_marks(scope, [incident.id])
        return
    mark = Mark(
        incident_id=incident.id,
        stream_id=stream.id,
        label=incident.label,
        true_label=incident.true_label,
        created_at=get_utc_now(),
    )
    store.marks.put_mark(scope, mark)
    store.tasks.submit_request(MarkRequest(scope=scope, mark=mark), ttl_s=MARK_TASK_TTL_S)
    deadline = time.monotonic() + (ACTIVATION_TIMEOUT_S if store.workers.list_alive("watch") else 0)
    while time.monotonic() < deadline and store.marks.get_mark(scope, incident.id) == mark:
        time.sleep(POLL_INTERVAL_S)
