"""Entry point of the prose parser."""

from collections import defaultdict

from schemas.definitions import UNUSUAL, Lists, ParsedProse, UnresolvedSentence, normalize_phrase
from schemas.errors import InputError, VlmError
from service.parsing.definition_text import UnknownHeadingError
from service.parsing.definitions import build_lists, clean_text, parse_lists
from service.parsing.headings import DefinitionEntry, quote_text
from service.parsing.prose.model_parser import LanguageModel, parse_with_model
from service.parsing.prose.sentences import read_statements, split_sentences

MAX_MODEL_SENTENCES = 20
"""Later unresolved sentences are not sent to the model, which bounds the duration of a request."""


def parse_text(text: str, is_partial: bool = False, model: LanguageModel | None = None) -> ParsedProse:
    """Parse `text` as lists or else as prose. `model` gets the sentences that the grammar cannot resolve.

    A `VlmError` from `model` propagates, unless `is_partial`: it is then the reason why a sentence is unresolved.
    """
    try:
        lists = parse_lists(text)
    except UnknownHeadingError:  # The grammar knows more headings, such as "What worries me:".
        if (parsed := _parse_prose(text, is_partial, model)).unresolved and not is_partial:
            raise
        return parsed
    return ParsedProse(lists=lists) if lists else _parse_prose(text, is_partial, model)


def require_lists(parsed: ParsedProse) -> Lists:
    """Return the lists, or raise `InputError` if a sentence is unresolved or if there is no entry."""
    if parsed.unresolved:
        raise InputError(describe_unresolved(parsed.unresolved[0]))
    if parsed.lists is None:
        raise InputError("the text has no rule: name at least one thing that is normal or abnormal")
    return parsed.lists


def describe_unresolved(sentence: UnresolvedSentence) -> str:
    return f"the sentence {quote_text(sentence.text)} {sentence.reason}"


def _parse_prose(text: str, is_partial: bool, model: LanguageModel | None) -> ParsedProse:
    sentences = split_sentences(clean_text(text))
    entries: dict[int, list[DefinitionEntry]] = defaultdict(list)
    reasons: dict[int, str] = {}
    for statement in read_statements(sentences):
        entries[statement.sentence_index] += statement.entries
        if statement.problem:
            reasons.setdefault(statement.sentence_index, statement.problem)
    for index in [index for index in reasons if not entries[index]][:MAX_MODEL_SENTENCES]:
        try:
            if model and (found := parse_with_model(" ".join(sentences[index]).strip(), model)):
                entries[index] = found
                del reasons[index]
        except VlmError as error:
            if not is_partial:
                raise
            reasons[index], model = f"needs the model server, but {error}", None
    indexed = [(index, entry) for index, own_entries in entries.items() for entry in own_entries]
    abnormal = {normalize_phrase(entry.phrase) for _, entry in indexed if entry.side == "abnormal"}
    kept = []
    for index, entry in indexed:
        if entry.side == "normal" and normalize_phrase(entry.phrase) in abnormal:
            reasons[index] = "makes an entry both normal and abnormal"
        elif entry != ("normal", UNUSUAL):
            kept.append(entry)
        elif not abnormal:
            reasons[index] = "leaves nothing to alert on: name what is abnormal"
    if abnormal == {UNUSUAL}:  # A normal list alone already means that everything else is abnormal.
        kept = [entry for entry in kept if entry.side == "normal"] or kept
    unresolved = [UnresolvedSentence(text=sentences[index].text, reason=reasons[index]) for index in sorted(reasons)]
    return ParsedProse(lists=build_lists(kept) if kept else None, unresolved=unresolved)
