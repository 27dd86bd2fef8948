"""Interprets clauses in order: gives each its verdict and its entries, or the reason why it has none."""

from itertools import takewhile

from schemas.tasks import Side
from service.parsing.prose import scenes, variants
from service.parsing.prose.clauses import Clause, remove_reasons, split_clauses
from service.parsing.prose.cues import VERBS, Cue
from service.parsing.prose.entries import (
    AMBIGUOUS,
    NO_SCENE,
    NO_VERDICT,
    Statement,
    UnresolvedError,
    add_entries,
    add_exception,
    check_coverage,
    is_catch_all,
)
from service.parsing.prose.phrases import (
    COMMA,
    PEOPLE,
    find_negative_subject,
    find_verb,
    get_subject,
    is_vague,
    trim_phrase,
)
from service.parsing.prose.tokens import Token, Tokens, find_tag, has_tag, has_text, has_word

_PERMISSIVE_KINDS = ("IGNORE_VERB", "EXPECT", "OK", "PERMIT", "MAY", "OPTIONAL")
_MODAL_KINDS = ("MAY", "MUST", "PERMIT")


def add_statements(statements: list[Statement], sentence_index: int, tokens: Tokens, scope: Tokens) -> None:
    """Append the statements of one sentence. `scope` is the time or the place that its heading gives."""
    clauses = list(split_clauses(list(remove_reasons(tokens))))
    has_contrast = any(clause.cue and clause.cue.kind in ("CONTRAST", "ELLIPSIS") for clause in clauses)
    for clause in clauses:
        if clause.cue is None:
            statements.append(Statement(sentence_index, clause.before, scope, problem=NO_VERDICT))
            continue
        has_own_time = has_tag(clause.before + clause.after, "TIME")
        scope = clause.scope or [token for token in scope if not (has_own_time and token.tag == "TIME")]
        statement = Statement(sentence_index, [], scope, clause.cue.kind, clause.cue.is_negated)
        try:
            _interpret_clause(statement, clause.cue, clause, statements)
            has_recipient = has_text(clause.cue.words, "reported", "escalated") and has_text(clause.after[:1], "to")
            has_response = has_recipient or (clause.cue.kind, statement.kind) == ("MUST", "BAD")
            check_coverage(statement, clause.before + clause.exception + ([] if has_response else clause.after))
            follows_ban = any(each.kind in _MODAL_KINDS and each.is_negated for each in statements[-1:])
            is_contrasted = has_contrast or (follows_ban and has_tag(clause.before, "PRONOUN"))
            if not is_contrasted and _is_possibility(statement, clause.cue):
                statement.remove_normal_entries()
                statement.problem = NO_VERDICT
        except UnresolvedError as error:
            statement.side, statement.problem = None, str(error)
            statement.remove_normal_entries()
        statements.append(statement)


def _interpret_clause(statement: Statement, cue: Cue, clause: Clause, earlier: list[Statement]) -> None:
    before, subject_exception = _split_exception(clause.before, cue)
    after, exception = _split_exception(clause.after, cue)
    exception = exception or subject_exception or clause.exception
    if cue.kind in _MODAL_KINDS and (index := find_negative_subject(before)):
        before = before[index:] + [token for token in before[:index] if token.tag == "TIME"]  # "Remember that no …"
    statement.side = _decide_side(statement, cue, before, earlier[-1] if earlier else None)
    if has_tag(before, "HEDGE") or (statement.side == "normal" and _is_reported_speech(cue, clause)):
        raise UnresolvedError(AMBIGUOUS)
    if statement.is_negated != cue.is_negated:
        before = scenes.remove_negative_subject(before)
    is_exclusive = cue.kind in _MODAL_KINDS and has_tag(before[:1], "ONLY") and not cue.is_negated
    if is_exclusive:
        statement.side = "normal"
    elif cue.kind in (*_MODAL_KINDS, "OK") and not (exception or statement.is_negated):
        after, exception = _split_restriction(after) if has_tag(cue.words + after + before, "ONLY") else (after, [])
        statement.side = "normal" if exception and exception[0].tag == "PROVIDED" else statement.side
    antecedent = earlier[-1].scene if earlier else []
    before, after = variants.resolve_amount(before, antecedent), variants.resolve_amount(after, antecedent)
    before = [token for token in trim_phrase(before, "IF") if token.tag != "ONLY" and token.text not in ("then", "as")]
    subject = [] if is_vague(before) and not is_catch_all(before) else variants.resolve_pronoun(before, antecedent)
    is_same_sentence = bool(earlier) and earlier[-1].sentence_index == statement.sentence_index
    is_elided = has_tag(before, "PRONOUN") or (is_same_sentence and not before and not is_vague(after))
    if cue.kind in _MODAL_KINDS and is_elided and not subject and not has_tag(cue.words, "POINTER"):
        subject = get_subject(antecedent)
    statement.scene = scenes.build_scene(statement, cue, subject, trim_phrase(after, "ADVERB", "ALWAYS"), antecedent)
    if not statement.scene and exception and not (earlier and earlier[-1].problem):
        statement.scene = [Token("everything")]
    elif not statement.scene:
        statement.scene = _resolve_reference(
            statement, before + [token for token in cue.words if token.tag == "POINTER"] + after, clause.scope, earlier
        )
        if statement.side == "normal" and clause.scope and earlier and earlier[-1].side == "abnormal":
            return  # "During the day I do not need to know" only repeats the hours of the previous rule.
    if is_exclusive:
        add_entries(statement, "abnormal", [PEOPLE, Token("other than"), *statement.scene], is_list=False)
    if exception:
        add_exception(statement, exception)
    else:
        add_entries(statement, statement.side, statement.scene)
    if statement.side == "normal" and has_tag(statement.scene, "LIMIT"):  # A permitted maximum forbids more.
        statement.scene = [Token("more than") if token.tag == "LIMIT" else token for token in statement.scene]
        statement.side, statement.kind = "abnormal", "LIMIT"
        add_entries(statement, "abnormal", statement.scene)


def _is_possibility(statement: Statement, cue: Cue) -> bool:
    """Check for a "can" that may describe a risk, as in "children can open the gate"."""
    is_unrestricted = {entry.side for entry in statement.entries} == {"normal"}
    is_can = cue.kind == "MAY" and has_text(cue.words, "can")
    return is_can and is_unrestricted and not has_word(statement.scene[:3], "permitted")


def _is_reported_speech(cue: Cue, clause: Clause) -> bool:
    """Check for a permissive cue that is not the author's present verdict, as in "staff do not tell us about falls"."""
    before = trim_phrase(clause.before)
    is_passive = has_text(cue.words, "ignored", "disregarded") and not has_tag(cue.words, "MAY", "MUST", "WISH")
    if has_text(cue.words, "was", "were") or (is_passive and has_text(cue.words, "is", "are", "get")):
        return True
    if not before or clause.before[-1] != before[-1] or has_tag(before[:1], "IF") or has_tag(cue.words[:1], "POINTER"):
        return (
            bool(before) and clause.before[-1] == before[-1] and has_tag(before, "SPEAKER") and has_tag(before, "NOT")
        )
    if cue.kind in VERBS:
        return not is_vague(clause.after)
    verb_index = find_verb(before, is_finite=True)
    return has_tag(before[:1], "BE") or (
        verb_index is not None and has_tag(before[verb_index:], "BE", "DO", "DETERMINER")
    )


def _split_exception(tokens: Tokens, cue: Cue) -> tuple[Tokens, Tokens]:
    index = find_tag(tokens, "EXCEPT", "PROVIDED")
    if index is None or (tokens[index].text == "other than" and cue.is_alert and not is_vague(tokens[:index])):
        return tokens, []
    if tokens[index].tag == "PROVIDED" and cue.is_alert:
        return [*tokens[:index], Token("if", "IF"), *tokens[index + 1 :]], []
    if has_tag(tokens[index + 1 :], "EXCEPT", "PROVIDED"):
        raise UnresolvedError(AMBIGUOUS)
    # In "anyone except staff in the yard", the place belongs to the rule.
    is_indefinite = index > 0 and tokens[index - 1].text.endswith(("one", "body", "thing"))
    end = index + 1 + (len(get_subject(tokens[index + 1 :])) or len(tokens)) if is_indefinite else len(tokens)
    end = (
        end if has_tag(tokens[end : end + 1], "PREPOSITION", "TIME") and tokens[index].text != "unless" else len(tokens)
    )
    return trim_phrase(tokens[:index] + tokens[end:]), trim_phrase(tokens[index:end])


def _split_restriction(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """Split off the modifier that "only" restricts, as a proviso: the hours, or else a condition or a place."""
    start = find_tag(tokens[:-1], "ONLY") or 0
    tokens = [token for token in tokens if token.tag != "ONLY"]
    for tag in ("TIME", "IF", "PREPOSITION"):
        if (offset := find_tag(tokens[start:], tag)) is not None:
            return trim_phrase(tokens[: start + offset]), [Token("provided", "PROVIDED"), *tokens[start + offset :]]
    raise UnresolvedError(AMBIGUOUS)


def _decide_side(statement: Statement, cue: Cue, subject: Tokens, previous: Statement | None) -> Side:
    """Apply each negation to the cue's polarity. A cue with no verdict word takes its polarity from `previous`."""
    is_negative = has_tag(subject[:1], "NO", "NOBODY") and cue.kind in (*_MODAL_KINDS, "ELLIPSIS")
    if is_negative or has_tag(subject, "NEVER") or has_text(subject[:1], "neither"):
        statement.is_negated = not cue.is_negated
    if cue.kind not in ("ELLIPSIS", "CONTRAST", "SAME"):
        is_exemption = cue.is_negated and has_text(cue.words[-1:], "have to", "need to", "required to")
        if is_exemption:
            raise UnresolvedError(AMBIGUOUS)
        is_normal = (cue.kind in _PERMISSIVE_KINDS) != statement.is_negated
        return "normal" if is_normal and cue.kind not in ("MUST", "BAN", "ENSURE", "LIMIT", "ONLY") else "abnormal"
    if previous is None or previous.side is None or (previous.is_obligation and cue.kind != "CONTRAST"):
        raise UnresolvedError(AMBIGUOUS)
    was_normal = previous.side == "normal"
    if cue.kind == "ELLIPSIS":
        is_permissive = previous.kind in (*_PERMISSIVE_KINDS, "MUST", "BAN") or has_tag(cue.words, "MAY")
        is_normal = is_permissive != statement.is_negated
        is_repetition = was_normal and not has_tag(cue.words, "ADVERB")
        is_ambiguous = is_normal and (is_repetition or (previous.kind == "MUST" and has_tag(cue.words, "MUST", "DO")))
    else:
        is_normal = was_normal == (cue.kind == "SAME") and not previous.is_obligation
        is_ambiguous = cue.is_negated and previous.is_negated and was_normal and cue.kind == "CONTRAST"
    if is_ambiguous:
        raise UnresolvedError(AMBIGUOUS)
    statement.kind, statement.is_negated = previous.kind, statement.is_negated or previous.is_obligation
    return "normal" if is_normal else "abnormal"


def _resolve_reference(statement: Statement, words: Tokens, own_scope: Tokens, earlier: list[Statement]) -> Tokens:
    """Return the earlier scene that a clause such as "tell me when that happens" refers to."""
    if not earlier:
        if not own_scope:
            raise UnresolvedError(NO_SCENE)
        return [Token("anything")]
    previous = earlier[-1]
    if statement.side == "normal" and previous.problem not in (None, NO_VERDICT):
        raise UnresolvedError(AMBIGUOUS)
    scene = variants.repeat_scene(previous.scene, words)
    if previous.kind == "MAY" and statement.side == "abnormal" and scene == previous.scene and not own_scope:
        previous.remove_normal_entries()  # "Cows can get stuck. Tell me if that happens." describes a risk.
        previous.problem = NO_VERDICT
    if previous.problem == NO_VERDICT and scene:
        is_plural = statement.side == "abnormal" and has_text(words, "these", "those", "them", "both")
        pending = list(takewhile(lambda each: each.problem == NO_VERDICT, reversed(earlier)))
        for each in pending[1:] if is_plural else []:
            scene, each.problem = [*each.scene, COMMA, *scene], None
        previous.problem, statement.scope = None, statement.scope or previous.scope
    elif own_scope:
        return variants.apply_fragment(scene, own_scope)[: -len(own_scope)]
    elif scene == previous.scene and previous.side != statement.side:
        previous.remove_normal_entries()
        raise UnresolvedError(AMBIGUOUS)
    elif scene == previous.scene:
        statement.scope = previous.scope
    return scene
