import math

import numpy as np
import pytest

from tests.support.streams import RED, build_colour_model
from workers.detection.observations import Observation
from workers.detection.signals.fusion import SMOOTHING_TIME_CONSTANT_S, ScoreFusion
from workers.detection.signals.motion_signal import STILLNESS_PENALTY, MotionSignal
from workers.detection.signals.protocol import SignalOutput
from workers.types import Motion


class ScriptedSignal:
    def __init__(self, *outputs):
        self._outputs = iter(outputs)

    def update(self, observation):
        return next(self._outputs)


def create_observation(t, motion_share=0.0):
    return Observation(t, np.zeros((1, 4), np.float32), Motion(motion_share))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (SignalOutput(), [1, 2, 3]),
        (SignalOutput(np.float32([1, 0, -1])), [2, 2, 2]),
        (SignalOutput(-5.0, "replace", 1), [1, -5, 3]),
        (SignalOutput(2.5, "max", [0, 2]), [2.5, 2, 3]),
    ],
)
def test_fusion_applies_each_output_to_the_preceding_result(output, expected):
    fusion = ScoreFusion([ScriptedSignal(SignalOutput(np.float32([1, 2, 3]))), ScriptedSignal(output)], 3)
    log_odds = fusion.update(create_observation(0))
    assert (log_odds.tolist(), log_odds.dtype) == (expected, np.float32)


def test_fusion_smooths_by_elapsed_time():
    fusion = ScoreFusion([ScriptedSignal(SignalOutput(1.0), SignalOutput(0.0))], 1)
    assert fusion.update(create_observation(0)) == [1]
    assert fusion.update(create_observation(SMOOTHING_TIME_CONSTANT_S)) == pytest.approx([1 / math.e])


def test_stillness_penalizes_only_classes_that_involve_motion():
    graph = build_colour_model().graphs[RED]
    signal = MotionSignal([graph.model_copy(update={"motion": weight}) for weight in (1.0, 0.0)])
    assert signal.update(create_observation(0)).log_odds.tolist() == [-STILLNESS_PENALTY, 0]
    assert signal.update(create_observation(1, motion_share=0.5)).log_odds.tolist() == [0, 0]
    assert signal.update(create_observation(2)).log_odds.tolist() == [0, 0]
    assert signal.update(create_observation(60)).log_odds == pytest.approx([-STILLNESS_PENALTY, 0])
