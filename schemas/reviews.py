"""The windows that watch submits for review, and the verdicts that review returns."""

from typing import Literal

from pydantic import Field

from schemas.base import Model

CONFIRMING_EVIDENCE = 1.0
"""With this much evidence, review has seen the event: its answer is e times as likely for a real one."""


class Frame(Model):
    t: float
    jpeg: bytes
    embedding: bytes = Field(description="The encoder's vector for the frame, as float16.")


class Window(Model):
    """A few seconds of one stream, with everything that a reviewer needs to score them."""

    id: str = Field(description="Derived from the stream, time and reason, so that duplicates can be detected.")
    stream_id: str
    suspicious: bool = Field(description="True if an incident waits for the verdict; false on a patrol.")
    thorough: bool = Field(default=False, description="Run every SUVAD step, regardless of cost.")
    frames: list[Frame]
    earlier: list[Frame] = Field(default=[], description="The frames that precede the window, for context.")
    questions: dict[str, str | None] = Field(description="The classes to score, with their graphs' questions.")
    normal: list[str]


class FrameEvidence(Model):
    t: float
    classes: dict[str, float]


class ReviewFit(Model):
    """Corrects the evidence of one VLM to `scale * default_evidence + offset`."""

    model: str = Field(description="The VLM's name, or its served name.")
    scale: float = Field(default=1.0, ge=0)
    offset: float = 0.0
    example_count: int = Field(default=0, ge=0, description="The number of labelled reviews that it was fitted to.")


class Verdict(Model):
    """Evidence is a calibrated log-likelihood ratio: 0 is neutral, and a positive value supports the class."""

    window_id: str
    stream_id: str
    outcome: Literal["judged", "unknown"] = "unknown"
    error: str | None = None
    model: str = Field(default="", description="The VLM's name.")
    evidence: dict[str, float] = {}
    default_evidence: dict[str, float] = Field(default={}, description="The evidence before the VLM's `ReviewFit`.")
    frames: list[FrameEvidence] = []
    caption: str = ""
    supported: list[str] = Field(default=[], description="The classes that the caption alone supports.")
