from datetime import UTC, datetime

import pytest

from schemas.marks import Mark
from tests.support.streams import BLUE, RED, SimulatedStream, build_colour_model, create_scene, find_red_share
from workers.detection.calibration.peak_history import REFERENCE_RANK
from workers.detection.marks import MAX_EXEMPLARS, EmbeddedMark, embed_mark
from workers.detection.observations import Observation
from workers.types import Motion


def create_mark(share, true_label=None, colour="red", label=RED):
    """Mark an incident from 3 s to 6 s, in which the fraction `share` of a grey scene is `colour`."""
    incident = SimulatedStream().play_scene("red", 2).incidents[0]
    incident = incident.model_copy(update={"label": label, "start_s": 3, "peak_s": 4, "end_s": 6})
    scenes = [create_scene(colour, share if 3 <= t <= 6 else 0) for t in range(9)]
    return embed_mark(incident, true_label, [Observation(t, scene[2], Motion()) for t, scene in enumerate(scenes)])


def play_event(marks, share, colour="red", model=None):
    stream = SimulatedStream(model)
    stream.analyzer.set_marks(tuple(marks))
    return stream.play_scene("grey", 2).play_scene(colour, 3, share).end_stream()


def test_false_mark_suppresses_a_duplicate_but_not_a_stronger_event_or_another_class():
    share, model = find_red_share(0.9), build_colour_model((RED, BLUE))
    marks = [create_mark(share)]
    assert len(play_event([], share, model=model).incidents) == 1
    assert play_event(marks, share, model=model).incidents == []
    assert [incident.label for incident in play_event(marks, 1.0, model=model).incidents] == [RED]
    assert [incident.label for incident in play_event(marks, 1.0, "blue", model).incidents] == [BLUE]


def test_false_mark_does_not_suppress_a_weaker_event_in_another_scene():
    mark = create_mark(1.0)
    assert play_event([mark], 0.9).incidents == []
    for vectors in (mark.exemplars, mark.scene_mean):
        vectors[..., [5, 6]] = vectors[..., [6, 5]]  # Dimension 5 is the background that all colour scenes share.
    assert len(play_event([mark], 0.9).incidents) == 1


def test_mark_closes_an_open_incident_and_its_removal_restores_alerts():
    share = find_red_share(0.9)
    stream = SimulatedStream().play_scene("red", 3, share)
    stream.analyzer.set_marks((create_mark(share),))
    assert stream.play_scene("red", 0.5, share).scores[-1].score < 0.01
    assert [incident.end_s for incident in stream.play_scene("red", 3, share).incidents] == [2.75]
    stream.analyzer.set_marks(())
    assert len(stream.play_scene("red", 2, share).incidents) == 2


def test_real_mark_raises_a_similar_event_but_not_the_normal_scene():
    share = find_red_share(0.25)
    unmarked, marked = play_event([], share), play_event([create_mark(share, RED)], share)
    assert (len(unmarked.incidents), len(marked.incidents)) == (0, 1)
    assert marked.scores[:4] == unmarked.scores[:4]


def test_real_mark_overrides_a_less_similar_false_mark():
    share = find_red_share(0.9)
    false_mark = create_mark(share + 0.05)
    assert play_event([false_mark], share).incidents == []
    assert len(play_event([false_mark, create_mark(share, RED)], share).incidents) == 1


def test_mark_of_an_undefined_class_has_no_effect():
    assert play_event([create_mark(1.0, label="fall")], 1.0).scores == play_event([], 1.0).scores


def test_long_incident_has_a_bounded_mark_that_only_its_encoder_loads():
    incident = SimulatedStream().play_scene("red", 2).incidents[0]
    observations = [Observation(t / 2, create_scene("red", 1 - t / 100)[2], Motion()) for t in range(50)]
    embedded = embed_mark(incident, None, observations)
    mark = Mark(incident_id="i", stream_id="s", label=RED, true_label=None, created_at=datetime.now(UTC))
    loaded = EmbeddedMark.from_bytes(mark, embedded.to_bytes("colour"), "colour")
    assert len(loaded.exemplars) == MAX_EXEMPLARS
    assert loaded.exemplars == pytest.approx(embedded.exemplars, abs=1e-3)
    assert EmbeddedMark.from_bytes(mark, embedded.to_bytes("colour"), "another") is None


def test_long_suppressed_false_alarm_counts_once_in_calibration():
    stream, share = SimulatedStream(), find_red_share(0.8)
    stream.analyzer.set_marks((create_mark(share),))
    assert not stream.play_scene("red", 50, share).play_scene("grey", 1).incidents
    stream.analyzer.set_marks(())
    assert stream.play_scene("red", 2, share).incidents


def test_events_that_resemble_a_real_mark_are_not_learned_as_normal():
    stream, share = SimulatedStream(), find_red_share(0.6)
    stream.analyzer.set_marks((create_mark(share, RED),))
    for _ in range(REFERENCE_RANK + 1):
        stream.play_scene("grey", 10).play_scene("red", 2, share)
    assert len(stream.incidents) == REFERENCE_RANK + 1
