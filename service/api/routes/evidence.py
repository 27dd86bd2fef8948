"""An incident's snapshot and clip, and signed links to them that need no token."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse

from schemas.base import Model
from schemas.storage.signed_links import DEFAULT_LIFETIME_S
from schemas.streams import get_utc_now
from service.api.dependencies import SettingsDependency, StoreDependency, require_found
from service.snapshot_boxes import draw_boxes

router = APIRouter(prefix="/incidents/{incident_id}", tags=["incidents"])

MAX_LIFETIME_S = 30 * 24 * 3600
MISSING_EVIDENCE_CAUSES = "it is not ready yet, has expired, or was not stored for lack of disk space"
Signature = Annotated[str | None, Query(description="The signature of a signed link. It replaces the token.")]


class SignedLinks(Model):
    snapshot: str
    clip: str
    expires_at: datetime


def _open_clip_file(incident_id: str, store: StoreDependency) -> Iterator[Path]:
    require_found(store.incidents.get(incident_id), "incident")
    name = store.incidents.get_evidence_name(incident_id, "clip")
    if not name or not store.media.has_file(name):
        raise HTTPException(404, f"the incident has no clip: {MISSING_EVIDENCE_CAUSES}")
    with store.media.open_local_copy(name) as path:
        yield path


@router.get("/snapshot", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_snapshot(
    incident_id: str, store: StoreDependency, signature: Signature = None, boxes: bool = False
) -> Response:
    """Return the incident's highest-scoring frame as a JPEG. With `boxes`, its objects are outlined."""
    incident = require_found(store.incidents.get(incident_id), "incident")
    if jpeg := store.incidents.read_evidence(incident_id, "snapshot"):
        return Response(draw_boxes(jpeg, incident.objects if boxes else []), media_type="image/jpeg")
    raise HTTPException(404, f"the incident has no snapshot: {MISSING_EVIDENCE_CAUSES}")


@router.get("/clip", response_class=FileResponse, responses={200: {"content": {"video/mp4": {}}}})
def get_clip(path: Annotated[Path, Depends(_open_clip_file)], signature: Signature = None) -> FileResponse:
    """Return the incident's H.264 clip, which starts before the incident does. Range requests are supported."""
    return FileResponse(path, media_type="video/mp4")


@router.post("/links")
def sign_links(
    incident_id: str,
    store: StoreDependency,
    settings: SettingsDependency,
    lifetime_s: Annotated[int, Query(ge=1, le=MAX_LIFETIME_S)] = DEFAULT_LIFETIME_S,
) -> SignedLinks:
    """Create links to the snapshot and the clip that work without a token for `lifetime_s` seconds."""
    require_found(store.incidents.get(incident_id), "incident")
    base_url = settings.public_url or ""
    return SignedLinks(
        snapshot=base_url + store.links.sign_link(incident_id, "snapshot", lifetime_s),
        clip=base_url + store.links.sign_link(incident_id, "clip", lifetime_s),
        expires_at=get_utc_now() + timedelta(seconds=lifetime_s),
    )
