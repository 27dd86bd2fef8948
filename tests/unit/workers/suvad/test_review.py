import time

import numpy as np
import pytest
from scipy.signal import savgol_filter

from schemas.reviews import Frame, Window
from tests.support.fakes import ScriptedVlm
from tests.support.streams import ENCODER, GREY, RED, create_scene
from workers.suvad import fine_pass, prompts
from workers.suvad.reviewer import Reviewer, ReviewOptions


def create_window(colours, earlier=(), thorough=True, questions=None, normal=(GREY,)):
    frames = [
        Frame(t=t, jpeg=jpeg + bytes([t]), embedding=vectors.astype(np.float16).tobytes())
        for t, (_, jpeg, vectors) in enumerate(map(create_scene, [*earlier, *colours]))
    ]
    return Window(
        id="w",
        stream_id="s",
        suspicious=False,
        thorough=thorough,
        frames=frames[len(earlier) :],
        earlier=frames[: len(earlier)],
        questions=questions or {RED: None},
        normal=list(normal),
    )


def run_review(window, vlm=None, deadline=None, **options):
    return Reviewer(vlm or ScriptedVlm(), lambda: ENCODER, ReviewOptions(**options)).review_window(window, deadline)


class HallucinatingVlm(ScriptedVlm):
    """Captions the third frame wrongly."""

    def generate_text(self, jpegs, prompt, max_tokens, deadline=None):
        is_third_frame = len(jpegs) == 1 and jpegs[0][-1] == 2
        return "A blue screen." if is_third_frame else super().generate_text(jpegs, prompt, max_tokens, deadline)


def test_correction_replaces_hallucinated_caption():
    def get_frame_evidence(correction):
        verdict = run_review(create_window(["red"] * 4), HallucinatingVlm(), correction=correction, smoothing=False)
        return [frame.classes[RED] for frame in verdict.frames]

    assert get_frame_evidence(False)[2] < get_frame_evidence(False)[1] - 1
    assert get_frame_evidence(True) == [get_frame_evidence(False)[1]] * 4


def test_correction_is_limited_to_radius():
    assert fine_pass.correct_captions(np.eye(5), np.eye(5)[::-1] + 0.1 * np.eye(5), radius=2) == [0, 3, 2, 1, 4]


def test_fusion_has_the_papers_weights():
    assert fine_pass.fuse_scores(np.array([1.0]), np.array([[0.0], [2.0]])).ravel() == pytest.approx([0.4, 1.6])


@pytest.mark.parametrize(("length", "order"), [(5, 1), (9, 2), (53, 3)])
def test_the_causal_filter_is_scipys_fit_at_the_newest_sample(length, order):
    scores = np.random.default_rng(0).normal(size=80)
    expected = [savgol_filter(scores[:end], length, order, mode="interp")[-1] for end in range(length, 81)]
    assert fine_pass.smooth_scores(scores, 1.0, length, order)[length - 1 :] == pytest.approx(expected)


def test_the_default_filter_removes_noise_and_does_not_lag_a_ramp():
    noise = np.random.default_rng(0).normal(size=2000)
    assert fine_pass.smooth_scores(noise, 1.0).var() < 0.65 * noise.var()
    assert fine_pass.smooth_scores(np.arange(9.0), 1.0) == pytest.approx(np.arange(9.0))


class TwoFrameVlm(ScriptedVlm):
    """Given several frames, answers yes only if at least two of them are red."""

    def score_questions(self, jpegs, questions, deadline=None):
        red_count = sum(super(TwoFrameVlm, self).score_questions([jpeg], ["red"])[0] > 0 for jpeg in jpegs)
        answers = super().score_questions(jpegs, questions, deadline)
        return [min(answer, -1.0) for answer in answers] if len(jpegs) > 1 and red_count < 2 else answers

    def generate_text(self, jpegs, prompt, max_tokens, deadline=None):
        return "A screen."


def test_event_across_window_boundary_is_fully_localized():
    window = create_window(["red", "grey", "grey", "grey"], earlier=["grey", "red"], normal=())
    vlm = TwoFrameVlm()
    vlm.score_questions = lambda jpegs, questions, deadline=None, score=vlm.score_questions: (
        score(jpegs, questions) if jpegs else [0.0] * len(questions)
    )
    assert run_review(window, vlm, fine=False).evidence[RED] < 0
    verdict = run_review(window, vlm, smoothing=False)
    assert [frame.t for frame in verdict.frames if frame.classes[RED] > 0] == [1, 2]
    assert verdict.evidence[RED] > 0


def test_normal_window_skips_fine_pass_and_quick_review_skips_caption():
    thorough, quick = (run_review(create_window(["grey"] * 2, thorough=thorough)) for thorough in (True, False))
    assert (thorough.frames, thorough.caption, quick.caption) == ([], "A grey screen.", "")
    assert thorough.evidence[RED] < 0 > quick.evidence[RED]


def test_evidence_with_both_lists_and_with_one_list():
    both, abnormal_only = (run_review(create_window(["red"], thorough=False, normal=normal)) for normal in ([GREY], []))
    assert both.evidence[RED] > abnormal_only.evidence[RED] > 0 and both.supported == [RED]
    assert "other than a grey screen" in prompts.build_class_question("unusual", None, [GREY])


class NanVlm(ScriptedVlm):
    def score_questions(self, jpegs, questions, deadline=None):
        return [float("nan")] * len(questions)


class PunctuationVlm(ScriptedVlm):
    def generate_text(self, *_):
        return "..."


@pytest.mark.parametrize("vlm", [ScriptedVlm("down"), ScriptedVlm("hung"), NanVlm(), PunctuationVlm()])
def test_failed_late_or_empty_response_gives_unknown_verdict(vlm):
    verdict = run_review(create_window(["red"]), vlm, deadline=time.time())
    assert (verdict.outcome, verdict.evidence) == ("unknown", {}) and verdict.error


def test_small_model_bias_per_question_is_subtracted():
    class BiasedVlm(ScriptedVlm):
        def score_questions(self, jpegs, questions, deadline=None):
            answers = super().score_questions(jpegs, questions, deadline)
            return [answer / 4 + len(question) / 12 for answer, question in zip(answers, questions, strict=True)]

    questions = {"short": "Blue?", "long": "Is there, anywhere at all, something blue?"}
    for colour, sign in (("blue", 1), ("green", -1)):
        evidence = run_review(create_window([colour], thorough=False, questions=questions), BiasedVlm()).evidence
        assert evidence["short"] == pytest.approx(evidence["long"], abs=1e-3) and sign * evidence["long"] > 0


def test_only_confident_model_gives_negative_evidence_for_unusual():
    class LowConfidenceVlm(ScriptedVlm):
        def score_questions(self, jpegs, questions, deadline=None):
            return [answer / 4 for answer in super().score_questions(jpegs, questions, deadline)]

    window = create_window(["green"], thorough=False, questions={"unusual": None})
    assert run_review(window, LowConfidenceVlm()).evidence["unusual"] == 0 > run_review(window).evidence["unusual"]
