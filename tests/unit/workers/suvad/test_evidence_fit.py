import numpy as np
import pytest

from schemas.profiles import Manifest, Profile
from schemas.reviews import ReviewFit
from tests.support.fakes import ScriptedVlm
from tests.support.streams import ENCODER, RED, SimulatedStream
from workers.suvad.evidence_fit import fit_evidence
from workers.suvad.reviewer import Reviewer


def create_examples(real_mean, false_mean, real_count, false_count):
    """Draw unit normal answers, whose log-likelihood ratio has the scale `real_mean - false_mean`."""
    rng = np.random.default_rng(0)
    sides = (real_mean, real_count, True), (false_mean, false_count, False)
    return [(value, is_real) for mean, count, is_real in sides for value in rng.normal(mean, 1, count).tolist()]


def test_fit_recovers_the_likelihood_ratio_of_a_biased_model_from_unbalanced_examples():
    fit = fit_evidence("vlm", create_examples(2, 0, 300, 3000))
    assert (fit.scale, fit.offset) == (pytest.approx(2, abs=0.25), pytest.approx(-2, abs=0.25))


def test_few_examples_move_the_fit_less_than_many():
    few, many = (fit_evidence("vlm", create_examples(3, 1, count, count)) for count in (4, 400))
    assert many.offset < -3 < few.offset < 0
    assert fit_evidence("vlm", create_examples(3, 1, 3, 400)) is None


def test_uninformative_model_gets_no_evidence():
    fit = fit_evidence("vlm", create_examples(0, 0.2, 300, 300))
    assert (fit.scale, fit.offset) == (pytest.approx(0, abs=0.05), pytest.approx(0, abs=0.05))


@pytest.mark.parametrize(("model", "expected_scale"), [("scripted", 0.1), ("another", 1)])
def test_stored_fit_applies_only_to_its_model(model, expected_scale):
    stored = Profile(Manifest(encoder="")).replace_review_fits([ReviewFit(model=model, scale=0.1)]).to_bytes()
    reviewer = Reviewer(ScriptedVlm(), lambda: ENCODER, get_fits=Profile.from_bytes(stored).manifest.review_fits.copy)
    verdict = reviewer.review_window(SimulatedStream(review="auto").play_scene("red", 2).windows[0])
    assert verdict.default_evidence[RED] > 3
    assert verdict.evidence[RED] == pytest.approx(min(4, expected_scale * verdict.default_evidence[RED]), abs=1e-3)


def test_small_model_gains_evidence_from_a_caption_that_names_the_class():
    window, vlm = SimulatedStream(review="auto").play_scene("red", 2).windows[0], ScriptedVlm()
    vlm.score_questions = lambda jpegs, questions, deadline: [0.0] * len(questions)
    named = Reviewer(vlm, lambda: ENCODER).review_window(window)
    vlm.generate_text = lambda *_: "A quiet room."
    unnamed = Reviewer(vlm, lambda: ENCODER).review_window(window)
    assert named.evidence[RED] - unnamed.evidence[RED] == pytest.approx(1, abs=1e-3)
