"""Matches imported cameras to existing ones, so that importing a file again creates no duplicates."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from schemas.camera_urls import CameraUrl, parse_camera_url
from schemas.storage import Store
from schemas.storage.key_registration import LOST_URL

# A value ends at a separator or, as in `user=admin_password=secret_channel=1`, at the next parameter.
CREDENTIAL_VALUE = re.compile(r"(?<![a-z])(user|username|pass|passwd|password|pwd)=.*?(?=[&/;]|_[a-z]+=|$)", re.I)


@dataclass
class ImportPlan:
    """Each location in the file is in exactly one field."""

    added: list[str] = field(default_factory=list)
    updated: dict[str, tuple[str, CameraUrl]] = field(default_factory=dict)
    """The id of the existing stream, and its new URL."""
    skipped: list[str] = field(default_factory=list)


def plan_import(store: Store, urls: Mapping[str, CameraUrl], names: Mapping[str, str | None]) -> ImportPlan:
    """Match rows to the cameras whose URL differs only in its credentials. `urls` and `names` are keyed by location.

    A camera whose path was discarded with a lost encryption key is matched by its host and name. A row without a name
    matches it if no other camera or row has that host.
    """
    row_counts = Counter(url.redacted for url in urls.values())
    streams = {stream.id: stream for stream in store.streams.list_all() if stream.url in row_counts}
    stream_counts = Counter(stream.url for stream in streams.values())
    stored = {
        stream_id: parse_camera_url(source)
        for stream_id in streams
        if (source := store.streams.get_source_url(stream_id))
    }
    known_sources, imported_sources = {url.source for url in stored.values()}, {url.source for url in urls.values()}
    unmatched_ids, lost_ids = defaultdict(list), defaultdict(list)
    for stream_id, url in stored.items():
        if url.resource == f"/{LOST_URL}":
            lost_ids[url.redacted, streams[stream_id].name].append(stream_id)
            if row_counts[url.redacted] == stream_counts[url.redacted] == 1:
                lost_ids[url.redacted, ""].append(stream_id)
        elif url.source not in imported_sources:
            unmatched_ids[_remove_credentials(url)].append(stream_id)
    stored_endpoints = set(map(_remove_credentials, stored.values()))
    plan = ImportPlan()
    for location, url in urls.items():
        endpoint = _remove_credentials(url)
        candidate_ids = unmatched_ids[endpoint] or lost_ids[url.redacted, names[location] or ""]
        if url.source in known_sources or (url == endpoint and endpoint in stored_endpoints):
            plan.skipped.append(location)
        elif not candidate_ids:
            plan.added.append(location)
        else:
            stream_id = min(candidate_ids, key=lambda candidate_id: stored[candidate_id].username != url.username)
            candidate_ids.remove(stream_id)
            old_url = stored[stream_id]
            new_url = replace(url, username=url.username or old_url.username, password=url.password or old_url.password)
            if new_url == old_url:
                plan.skipped.append(location)
            else:
                plan.updated[location] = stream_id, new_url
        known_sources.add(url.source)
    return plan


def _remove_credentials(url: CameraUrl) -> CameraUrl:
    return replace(url, username=b"", password=b"", resource=CREDENTIAL_VALUE.sub(r"\1=", url.resource))
