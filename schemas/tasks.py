"""Tasks: requests that need a model or a decoder. A gateway submits them, and a worker runs them.

Slow task kinds have their own queues, so that they never delay an interactive request. Watch workers consume the
`watch` queue, and review workers consume the others.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from schemas.base import Model, UnitInterval
from schemas.definitions import Definitions
from schemas.graphs import Graph
from schemas.incidents import Incident
from schemas.marks import Mark

TaskQueueName = Literal["watch", "review", "learn", "generate", "trial"]
INTERACTIVE_TASK_QUEUES: tuple[TaskQueueName, ...] = ("review", "trial")
BACKGROUND_TASK_QUEUES: tuple[TaskQueueName, ...] = ("generate", "learn")
REVIEW_TASK_QUEUES = INTERACTIVE_TASK_QUEUES + BACKGROUND_TASK_QUEUES
Side = Literal["normal", "abnormal"]
type TaskProgressCallback = Callable[[float, str], None]
"""Takes the completed fraction, and the name of the current step."""


class ProseRequest(Model):
    """Parse prose that is long or needs a language model into `ParsedProse`."""

    queue: ClassVar[TaskQueueName] = "review"
    kind: Literal["prose"] = "prose"
    text: str
    is_partial: bool = False


class ExamplesRequest(Model):
    """Caption an example file, and return a `Proposal` of entries."""

    queue: ClassVar[TaskQueueName] = "review"
    kind: Literal["examples"] = "examples"
    file: str = Field(description="An image or a video in the media store.")
    side: Side


class Proposal(Model):
    side: Side
    entries: list[str]


class GenerateRequest(Model):
    """Generate a `Graph` for `label`."""

    queue: ClassVar[TaskQueueName] = "generate"
    kind: Literal["generate"] = "generate"
    label: str
    normal: list[str]


class ProbeRequest(Model):
    """Test a camera connection, and return a `ProbeResult`."""

    queue: ClassVar[TaskQueueName] = "watch"
    kind: Literal["probe"] = "probe"
    source_id: str = Field(description="Resolved by `get_source_url`, so that no task contains a password.")


class ProbeResult(Model):
    ok: bool
    reason: str | None = None
    jpeg: bytes | None = Field(default=None, description="One frame, in URL-safe base64.")
    width: int | None = None
    height: int | None = None


class TrialRequest(Model):
    """Score stored embeddings against `lists`, and return a `Trial`."""

    queue: ClassVar[TaskQueueName] = "trial"
    kind: Literal["trial"] = "trial"
    lists: Definitions
    stream_ids: list[str]
    last_s: float = Field(description="Seconds of a camera's history to score. An upload is scored in full.")


class Trial(Model):
    incidents: list[Incident] = Field(description="The incidents that the lists would have raised, before review.")
    analysed_s: float = Field(description="Seconds of stored footage that were scored, summed over streams.")
    warnings: list[str] = Field(default=[], description="The footage on which some rule could not be tried, and why.")


class GraphsRequest(Model):
    """Return the `ClassGraphs` of `lists`."""

    queue: ClassVar[TaskQueueName] = "watch"
    kind: Literal["graphs"] = "graphs"
    lists: Definitions


class ClassGraphs(Model):
    graphs: list[Graph] = Field(description="The active graph of each abnormal entry.")
    unrefined: list[Graph] = Field(default=[], description="Each refined graph as it was before refinement.")


class OverlapsRequest(Model):
    """Store which normal entries of `definitions` overlap a class, and return the `Overlaps`."""

    queue: ClassVar[TaskQueueName] = "watch"
    kind: Literal["overlaps"] = "overlaps"
    definitions: Definitions


class Overlaps(Model):
    normal_subjects: dict[str, list[str]] = Field(description="By label.")


class ProfileRequest(Model):
    """Check that a saved profile is complete and matches the encoder in use, and return its `Manifest`."""

    queue: ClassVar[TaskQueueName] = "watch"
    kind: Literal["profile"] = "profile"
    profile_id: str


class MarkRequest(Model):
    """Extract the embeddings of a pending mark, activate it, and return the `Mark`."""

    queue: ClassVar[TaskQueueName] = "watch"
    kind: Literal["mark"] = "mark"
    scope: str
    mark: Mark


class RefineRequest(Model):
    """Train a profile on feedback, activate it if it is accepted, and return a `RefineResult`."""

    queue: ClassVar[TaskQueueName] = "learn"
    kind: Literal["refine"] = "refine"


class RefineResult(Model):
    accepted: bool
    notes: list[str] = Field(default=[], description="What was learned, or why it was not accepted.")
    profile_id: str | None = None
    previous_profile_id: str | None = None


TaskRequest = Annotated[
    ProseRequest
    | ExamplesRequest
    | GenerateRequest
    | ProbeRequest
    | TrialRequest
    | GraphsRequest
    | OverlapsRequest
    | ProfileRequest
    | MarkRequest
    | RefineRequest,
    Field(discriminator="kind"),
]


class Task(Model):
    id: str
    request: TaskRequest
    created_at: datetime
    state: Literal["queued", "running", "done", "refused", "failed"] = Field(
        default="queued", description="`refused` means that the input was invalid."
    )
    progress: UnitInterval = 0.0
    step: str = ""
    result: dict[str, Any] | None = None
    error: str | None = None
