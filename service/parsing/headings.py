"""Maps a list heading, such as "Allowed:", to the side that it names."""

import re
from typing import NamedTuple

from schemas.definitions import normalize_phrase
from schemas.tasks import Side


class DefinitionEntry(NamedTuple):
    side: Side
    phrase: str


MAX_HEADING_CHARS = 60
MAX_QUOTE_CHARS = 200
_NORMAL = (
    "normal[aes]?|normales|normali|normaal|normalne|ok|okay|fine|allowed|permitted|acceptable|expected|usual|routine|"
    "safe|harmless|good|ignored?|whitelist|allow|allowlist|норма|нормальн[оы]е?|正常|정상|طبيعي|सामान्य|φυσιολογικό"
)
_ABNORMAL = (
    "ab-?normal(?:s|ity|ities)?|anomal(?:y|ies|ous|ie|ien|ías?|ia|o)|anómalo|anormal(?:e|es|i|aux)?|anormaux|abnormaal|"
    "unusual|unexpected|unsafe|unacceptable|suspicious|dangerous|dangers?|forbidden|prohibited|banned|bad|incidents?|"
    "violations?|blacklist|(?:alert|alarm|warn|notify|flag|report|detect|watch|watch out|look out)s?|"
    "аномали[яи]|(?:не|а)нормальн[оы]е?|аномальн[оы]е?|异常|異常|비정상|غير طبيعي|असामान्य"
)
_HEADING = re.compile(
    r"(?:(?:list of|the|what is|what's|things that are|things to|these are|this is|counts as) )*"
    r"(?P<negation>(?:not|no|non|never|don't|do not|nicht|pas|não)[ -])?"
    rf"(?:(?P<normal>{_NORMAL})|{_ABNORMAL})(?: me| us)?(?: on| for| about| if| when)?"
    r"(?: ?(?:events?|activity|activities|behaviou?rs?|things|stuff|list|situations?|cases|items|examples|"
    r"definitions?|classes|entries|scenes?|here|these|行为|事件))*"
)


def parse_heading(text: str) -> Side | None:
    """Return the side that all of `text` names, ignoring letter case and markup, or None."""
    if len(text) > MAX_HEADING_CHARS:
        return None
    words = normalize_phrase(text.replace("_", " ").replace("’", "'"))
    heading = _HEADING.fullmatch(words.strip(" #*=[]<>\"'“”«»`:?!.-–—✅❌⚠️🚨"))
    if heading is None:
        return None
    return "normal" if bool(heading["normal"]) != bool(heading["negation"]) else "abnormal"


def quote_text(text: str) -> str:
    """Quote user input for an error message, truncated to `MAX_QUOTE_CHARS`."""
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= MAX_QUOTE_CHARS else f'"{text[:MAX_QUOTE_CHARS]}…"'
