"""A class's reasoning graph."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from schemas.base import Model, UnitInterval
from schemas.definitions import Phrase
from schemas.limits import MAX_GRAPH_LAYERS, MAX_LAYER_NODES

Precondition = Literal["person", "people_together", "lying_person", "stopped_vehicle"]


class Edge(Model):
    source: Phrase
    target: Phrase
    score: UnitInterval = 1.0


class Graph(Model):
    label: Phrase
    source: Literal["library", "generated", "words", "edited"] = "edited"
    layers: list[Annotated[list[Phrase], Field(min_length=1, max_length=MAX_LAYER_NODES)]] = Field(
        min_length=2,
        max_length=MAX_GRAPH_LAYERS,
        description="Visible cues first, then what they imply, then the class.",
    )
    edges: list[Edge] = Field(min_length=1, description="Each connects a node to one in the next layer.")
    lookalikes: list[Phrase] = Field(
        default=[], max_length=MAX_LAYER_NODES, description="Harmless scenes that resemble the cues."
    )
    question: Phrase | None = Field(default=None, description="The yes-or-no question that review asks about a window.")
    motion: UnitInterval = Field(default=0.0, description="The weight of violent movement as evidence: 1 for a fight.")
    precondition: Precondition | None = Field(
        default=None, description="What the object detector should find. Without it, the class needs a higher score."
    )
    refined: bool = False

    @model_validator(mode="after")
    def _validate_structure(self) -> Self:
        if any(len(set(layer)) < len(layer) for layer in self.layers):
            raise ValueError("a layer contains the same node twice")
        if len(self.layers[-1]) != 1:
            raise ValueError("the last layer must contain exactly one node, the class")
        layer_pairs = [(set(sources), set(targets)) for sources, targets in pairwise(self.layers)]
        for edge in self.edges:
            if not any(edge.source in sources and edge.target in targets for sources, targets in layer_pairs):
                raise ValueError(f"the edge {edge.source!r} → {edge.target!r} does not join a layer to the next")
        reachable = layer_pairs[0][0]
        for _, targets in layer_pairs:
            reachable = targets & {edge.target for edge in self.edges if edge.source in reachable and edge.score > 0}
        if not reachable:
            raise ValueError("no path leads from a cue to the class")
        return self
