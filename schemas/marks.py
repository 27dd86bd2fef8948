"""A mark: feedback on one incident, which applies to similar samples at once and without training."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from schemas.base import Model


class Mark(Model):
    incident_id: str
    stream_id: str
    label: str = Field(description="The incident's class. It is suppressed, unless it equals `true_label`.")
    true_label: str | None = Field(description="The class whose score is raised; null for a false alarm.")
    created_at: datetime
    state: Literal["pending", "active", "inactive"] = Field(
        default="pending", description="`pending` until a watch worker has extracted the incident's embeddings."
    )
    reason: str | None = Field(default=None, description="Why the mark is inactive.")
