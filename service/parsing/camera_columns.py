"""Maps the headings of a camera list to the fields of a camera."""

import re
from collections.abc import Collection, Mapping

from service.parsing.tables import DELIMITERS

FIELD_HEADINGS = {
    "url": r"(camera|stream|rtsp)*(url|uri|address|link|source)|rtsp|stream",
    "name": r"(camera|stream)?(name|label|title)|camera",
    "username": r"(camera)?(user(name)?|login)",
    "password": r"(camera)?(pass(word|wd)?|pwd)",
}
URL_SCHEME = re.compile(r"[a-z][a-z0-9+.-]{0,20}://", re.IGNORECASE)
RTSP_SCHEME = re.compile(r"rtsps?://", re.IGNORECASE)
_QUALIFIER = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|(?<![a-z])(sub|main)(?![a-z])|(sub|main)(?=stream)", re.IGNORECASE)


def match_field(heading: str) -> str | None:
    """Return the field that `heading` names, ignoring a qualifier such as "(sub)"."""
    unqualified = _QUALIFIER.sub("", heading)
    # A heading with a delimiter is a header row that was split at another delimiter.
    if URL_SCHEME.search(heading) or any(delimiter in unqualified for delimiter in DELIMITERS):
        return None
    letters = re.sub(r"[\W_]", "", unqualified.casefold())
    return next((name for name, pattern in FIELD_HEADINGS.items() if re.fullmatch(pattern, letters)), None)


def select_columns(columns: Mapping[str, Collection[object]]) -> dict[str, str]:
    """Return the field of each heading to use. `columns` has each heading's values.

    If several headings name one field, a column with RTSP URLs is preferred, and then a heading without a qualifier.
    Headings that rank equally are all returned.
    """

    def rank_heading(heading: str) -> tuple[bool, bool]:
        has_urls = any(isinstance(value, str) and RTSP_SCHEME.search(value) for value in columns[heading])
        return has_urls and match_field(heading) == "url", not _QUALIFIER.search(heading)

    selected: dict[str, str] = {}
    for name in FIELD_HEADINGS:
        ranks = {heading: rank_heading(heading) for heading in columns if match_field(heading) == name}
        best_rank = max(ranks.values(), default=None)
        selected |= {heading: name for heading, rank in ranks.items() if rank == best_rank}
    return selected
