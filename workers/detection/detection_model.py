"""The classes to detect and their scorer. Streams with the same definitions share one instance."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from schemas.conditions import Conditions
from schemas.definitions import Definitions
from schemas.graphs import Graph
from workers.detection.calibration.embedding_bank import NoveltyModel
from workers.detection.object_rules.subject_matcher import SubjectMatcher
from workers.detection.verification.scheduler import needs_verification
from workers.missionhd.scorer import GraphScorer
from workers.types import InferencePlan


@dataclass(frozen=True)
class DetectionModel:
    encoder_name: str
    definitions: Definitions
    graphs: dict[str, Graph]
    """The classes that are scored on the whole frame, by label, in the scorer's order. It can be empty."""
    scorer: GraphScorer
    related_classes: NDArray[np.bool_]
    """(classes, classes): [i, j] is true if an event of class j also raises class i, as assault raises fighting."""
    unusual_index: int | None
    """The index of the `unusual` class, if there is one."""
    profile_novelty: NoveltyModel | None
    unusual_requested: bool
    """Whether the definitions ask for `unusual`. If not, it applies only to scenes that the profile has seen."""
    normal_subjects: tuple[str, ...]
    """The subjects of the normal entries that `scorer` uses as negatives."""
    build_scorer: Callable[[tuple[str, ...]], GraphScorer]
    """Builds the scorer for a subset of the normal subjects, without calling the encoder."""
    subject_matchers: dict[str, SubjectMatcher]
    """By label, for the object rules that have `match_subject`."""
    _variants: dict[tuple[str, ...], DetectionModel] = field(default_factory=dict, init=False)

    @property
    def labels(self) -> list[str]:
        """The keys of `graphs`. Object rules are not among them."""
        return self.scorer.labels

    @property
    def object_rules(self) -> dict[str, Conditions]:
        """The abnormal entries that are evaluated on tracked objects, by label."""
        conditions = {label: self.definitions.get_conditions(label) for label in self.definitions.abnormal}
        return {label: each for label, each in conditions.items() if each.objects}

    @property
    def object_classes(self) -> frozenset[str]:
        """The detector classes that the rules need. If it is empty, no rule needs tracking."""
        rules = self.object_rules.values()
        needs_owners = any(each.trigger == "unattended" for each in rules)
        return frozenset({*each.objects for each in rules} | ({"person"} if needs_owners else set()))

    @property
    def embedded_object_classes(self) -> frozenset[str]:
        """The detector classes whose crops must be embedded."""
        return frozenset({*each.objects for each in self.object_rules.values() if each.match_subject})

    @property
    def inference_plan(self) -> InferencePlan:
        return InferencePlan(bool(self.labels), self.object_classes, self.embedded_object_classes)

    @property
    def needs_verification(self) -> bool:
        """Whether a class can make a `VerificationRequest`."""
        return any(map(needs_verification, self.graphs.values()))

    def select_variant(self, wall_time: datetime | None) -> DetectionModel:
        """Return this model with only the normal entries that apply at `wall_time`. Equal subsets share an instance.

        If `wall_time` is None, a normal entry with a schedule does not apply, so that it cannot suppress an event.
        """
        if not self.definitions.conditions:
            return self
        subjects = tuple(
            each.subject
            for each in self.definitions.list_normal_conditions()
            if each.schedule is None or (wall_time is not None and each.schedule.includes_time(wall_time))
        )
        if subjects == self.normal_subjects:
            return self
        if subjects not in self._variants:
            self._variants[subjects] = replace(self, scorer=self.build_scorer(subjects), normal_subjects=subjects)
        return self._variants[subjects]
