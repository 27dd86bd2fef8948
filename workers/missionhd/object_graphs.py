"""Builds the graph that scores an object's crop. Its look-alikes are the same object with other attributes.

The encoder's similarity to a phrase says little alone, so each attribute is compared with its alternatives. The word
lists are English and model-written.
"""

from collections.abc import Sequence

from schemas.graphs import Edge, Graph
from schemas.limits import MAX_ENTRY_CHARS, MAX_LAYER_NODES
from workers.missionhd.phrase_analysis import NEGATIONS, extract_terms, remove_negation, split_words

CROP_PROMPT_TEMPLATE = "a photo of {}."
COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "grey", "silver")
COLOUR_SYNONYMS = {"gray": "grey", "silver": "grey"}
POSTURES = {
    "lying": "lying on the ground",
    "sitting": "sitting",
    "standing": "standing",
    "crouching": "crouching",
    "walking": "walking",
}
POSTURE_SYNONYMS = {"lies": "lying", "laying": "lying", "sits": "sitting", "seated": "sitting", "stands": "standing"}


def build_object_graph(subject: str, object_classes: Sequence[str]) -> Graph:
    plain = [f"a {name}" for name in object_classes]
    if extract_terms(subject).negated:
        # The encoder nearly ignores negation, so the cue is the object alone, and the look-alike has the attribute.
        words = split_words(subject)
        index = next(index for index, word in enumerate(words) if word in NEGATIONS) if NEGATIONS & {*words} else 0
        cues, lookalikes = [" ".join(words[:index]) or plain[0]], [remove_negation(subject)]
    else:
        cues, lookalikes = [subject], _list_alternatives(subject, plain)
    lookalikes = [phrase[:MAX_ENTRY_CHARS] for phrase in dict.fromkeys(lookalikes) if split_words(phrase)]
    edges = [Edge(source=cue, target=subject) for cue in cues]
    layers = [cues, [subject]]
    return Graph(label=subject, source="words", layers=layers, edges=edges, lookalikes=lookalikes[:MAX_LAYER_NODES])


def _list_alternatives(subject: str, plain: list[str]) -> list[str]:
    """Vary the first colour or posture in `subject`. Any other description is compared with `plain`."""
    words = split_words(subject)
    colours = [COLOUR_SYNONYMS.get(word, word) for word in words]
    if (index := next((index for index, word in enumerate(colours) if word in COLOURS), None)) is not None:
        others = [colour for colour in COLOURS if COLOUR_SYNONYMS.get(colour, colour) not in colours]
        return [" ".join([*words[:index], colour, *words[index + 1 :]]) for colour in others] + plain
    if postures := POSTURES.keys() & {POSTURE_SYNONYMS.get(word, word) for word in words}:
        excluded = postures | {"walking"} if "standing" in postures else postures
        return [f"{plain[0]} {phrase}" for name, phrase in POSTURES.items() if name not in excluded]
    return plain
