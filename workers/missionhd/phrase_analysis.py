"""Lexical analysis of phrases. Words of other languages than English are all kept as terms, except negations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer

from schemas.definitions import normalize_phrase


def _to_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = _to_set(
    "no not non without missing lacking never nobody nothing none absent absence except unless cannot "
    "kein keine keinen keiner ohne nicht niemand sans pas aucun aucune sin nadie senza nessuno sem não ninguém "
    "geen zonder niet ingen uten utan ikke inte bez nie без не нет никто"
)
GENERIC_PERSONS = _to_set("person persons people someone somebody anyone anybody individual individuals human")
PERSON_WORDS = GENERIC_PERSONS | _to_set(
    "man men woman women guy guys lady ladies gentleman adult adults male female pensioner shopper shoppers patrons "
    "youths teenagers pupils prisoners mum mom mother dad father gran grandma grandad grandpa he she they "
    "resident residents patient patients elderly senior old older worker workers employee employees staff customer "
    "customers visitor visitors guest guests student students passenger passengers pedestrian pedestrians inmates "
    "bloke blokes lad lads chap fellow folks granny grandmother grandfather colleague colleagues client clients"
)
PERSON_PHRASE = re.compile(rf"\b(?:(?:an?|the|two) )?(?:(?:{'|'.join(sorted(PERSON_WORDS))})\b ?)+", re.IGNORECASE)
PLURAL_ENDING = re.compile(r"(?:s|men|people|they) ?$", re.IGNORECASE)
ARTICLES = _to_set("a an the any some")
STOP_WORDS = ARTICLES | _to_set(
    "two several group of and or is are was were be been being has have had having do does lots gets get getting got "
    "their his her its who that there to on onto at in into with between among each one something things stuff "
    "sudden suddenly possible visible detected detection seen happening occurring incident event alert s "
    "bad badly nasty serious seriously severe accidentally unexpectedly abruptly just"
)
IGNORED_IDIOMS = re.compile(
    r"\b(?:br(?:eaks?|eaking|oke|oken) out|(?:takes?|taking) place|going on|in progress|(?:starts|begins|appears)$"
    r"|(?:can ?not|can['’]t|unable to|does not|doesn['’]t|not) get(?:ting)? (?:back )?up(?: again)?)\b",
    re.IGNORECASE,
)
"""These do not change the meaning of the event that they follow."""
BREAK_IN = re.compile(r"\bbr(?:eaks?|eaking|oke|oken)[ -]?ins?\b", re.IGNORECASE)
"""Treated as one term, so that "break-in" does not match "break"."""
RECIPROCAL = re.compile(r"\w+ (?:each other|one another)", re.IGNORECASE)
PREPOSITIONS = _to_set(
    "near by beside behind inside outside in on at from off under around during after before while next down along with"
)
NON_LOCATION_TERMS = _to_set("floor ground down")
STEM_OVERRIDES = {
    "fell": "fall",
    "fallen": "fall",
    "fought": "fight",
    "stole": "steal",
    "stolen": "steal",
    "broke": "break",
    "ran": "run",
    "lay": "lie",
    "another": "other",
    "lost": "lose",
    "took": "take",
    "goes": "go",
    "went": "go",
    "worn": "wear",
    "knives": "knife",
    "kids": "child",
    "kid": "child",
    "children": "child",
    # Stemming would change the meaning of these.
    "smoking": "smoking",
    "smokes": "smoking",
    "firing": "firing",
    "fired": "firing",
    "armed": "armed",
    "masked": "masked",
    "opening": "opening",
    "opens": "opening",
    "footing": "footing",
}


@dataclass(frozen=True)
class PhraseTerms:
    terms: frozenset[str]
    """The stems of the content words."""
    negated: bool

    def __contains__(self, other: PhraseTerms) -> bool:
        return self.negated == other.negated and other.terms <= self.terms


def split_words(phrase: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", phrase)  # Datasets have class names such as RoadAccidents.
    return re.findall(r"[^\W_]+", re.sub(r"n['’]t\b", " not", normalize_phrase(spaced)))


@lru_cache(4096)
def extract_terms(phrase: str) -> PhraseTerms:
    phrase = BREAK_IN.sub("breakin", phrase)
    words = split_words(IGNORED_IDIOMS.sub(" ", phrase))
    if set(words) <= PERSON_WORDS | STOP_WORDS:  # In "someone cannot get up", the idiom is the event.
        words = split_words(phrase)
    stem = snowballstemmer.stemmer("english").stemWord
    terms = {STEM_OVERRIDES.get(word) or stem(word) for word in set(words) - NEGATIONS - PERSON_WORDS - STOP_WORDS}
    if not terms:  # The phrase specifies only a kind or a number of people.
        terms = {"person" if word in GENERIC_PERSONS else word for word in words if word not in NEGATIONS | ARTICLES}
    return PhraseTerms(frozenset(terms), bool(NEGATIONS.intersection(words)))


def count_negations(phrase: str) -> int:
    return sum(word in NEGATIONS for word in split_words(IGNORED_IDIOMS.sub(" ", phrase)))


def has_person(phrase: str) -> bool:
    return bool(PERSON_WORDS.intersection(split_words(phrase)))


def generalize_persons(phrase: str) -> str:
    """Replace each kind of person with a generic one: "an elderly resident slips" gives "a person slips"."""
    return PERSON_PHRASE.sub(lambda match: "people " if PLURAL_ENDING.search(match[0]) else "a person ", phrase).strip()


def split_qualifiers(phrase: str) -> list[tuple[str, str]]:
    """List each split of `phrase` into an event and a qualifier of location or time, longest event first.

    "smoking near the pumps" gives ("smoking", "near the pumps").
    """
    words = phrase.split()
    indices = [index for index in range(1, len(words) - 1) if words[index].casefold() in PREPOSITIONS]
    splits = [(" ".join(words[:index]), " ".join(words[index:])) for index in reversed(indices)]
    return [(event, qualifier) for event, qualifier in splits if _is_restrictive(qualifier)]


def remove_negation(phrase: str) -> str:
    """Make a negated phrase affirmative: "a worker without gloves" gives "a worker with gloves"."""
    replacements = {"without": "with", "missing": "with", "lacking": "with", "nobody": "a person"}
    words = re.sub(r"n['’]t\b", "", re.sub(r"(?i)\bno[ -]one\b", "nobody", phrase)).split()
    words = [replacements.get(word.casefold(), "") if word.casefold() in NEGATIONS else word for word in words]
    return " ".join(filter(None, words))


def _is_restrictive(qualifier: str) -> bool:
    return not (extract_terms(qualifier).terms <= NON_LOCATION_TERMS or RECIPROCAL.match(qualifier))


def contains_any_phrase(caption: str, phrases: Sequence[str]) -> bool:
    """Check whether `caption` has all the terms of one phrase. A small VLM cannot judge this reliably."""
    actual = extract_terms(caption)
    return any(each.terms <= actual.terms and each.negated == actual.negated for each in map(extract_terms, phrases))
