"""Optimistic concurrency with the headers `ETag` and `If-Match`."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Response
from pydantic_core import to_json

from schemas.storage.errors import StaleVersionError


def compute_etag(state: object) -> str:
    """Digest the editable state of a resource: a model, or any value that serializes to JSON. Omit secrets."""
    return f'"{hashlib.sha256(to_json(state)).hexdigest()[:32]}"'


def set_etag(response: Response, state: object) -> None:
    response.headers["ETag"] = compute_etag(state)


@dataclass(frozen=True)
class Precondition:
    etags: frozenset[str] | None
    """The unquoted tags in `If-Match`. None if the write is unconditional."""

    def require_match(self, state: object, resource_name: str) -> None:
        """Raise StaleVersionError unless the client has read `state`. Call it inside the write's transaction."""
        if self.etags is not None and compute_etag(state).strip('"') not in self.etags:
            raise StaleVersionError(f"the {resource_name} has changed since it was read: read it again")


async def _parse_if_match(
    if_match: Annotated[str | None, Header(description="The `ETag` of the version that this request replaces.")] = None,
) -> Precondition:
    if if_match is None or if_match.strip() == "*":
        return Precondition(None)
    # A proxy that compresses a response marks its ETag as weak.
    return Precondition(frozenset(tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")))


IfMatch = Annotated[Precondition, Depends(_parse_if_match)]
