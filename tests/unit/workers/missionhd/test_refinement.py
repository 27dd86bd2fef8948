import numpy as np
import pytest
import torch

from schemas.errors import InputError
from schemas.profiles import Manifest, Profile
from tests.support.fakes import COLOURS, DIMENSIONS, ColourEncoder
from workers.missionhd import temporal_head
from workers.missionhd.adjacency import build_layered_graph, get_connected_cues
from workers.missionhd.scorer import GraphScorer
from workers.missionhd.training.class_trainer import TrainingConfig
from workers.missionhd.training.refinement import compute_log_odds, refine_graphs


class MaskedTextEncoder(ColourEncoder):
    """Zeroes the text embeddings in the dimensions that encode a clip's scene and marker."""

    def embed_texts(self, texts):
        vectors = super().embed_texts(texts)
        vectors[:, 10:21] = 0
        return vectors


ENCODER = MaskedTextEncoder()
NORMAL = ["a grey screen"]
RELEVANT_CUES = ["a red glow", "a red flash"]
ALARM = build_layered_graph("alarm", {"heat": RELEVANT_CUES, "noise": ["a blue pool", "a green lawn"]})
OTHER = build_layered_graph("other", {"sun": ["a yellow sky"]})
POSITIVE, NEGATIVE = frozenset({"alarm"}), frozenset()


def create_clip(rng, red=0.0, scene=0, marker=0.0):
    """Create eight frames of faint random colour. Add `red`, and `marker` in a masked dimension, to the last four."""
    rows = rng.normal(0, 0.001, (8, DIMENSIONS))
    rows[:, : len(COLOURS)] += rng.uniform(0, 0.02, len(COLOURS)) * [0.2, 1, 1, 1, 1]
    rows[:, len(COLOURS)] = 1
    rows[:, 10 + scene] += 0.5
    rows[4:, 0] += red
    rows[4:, 20] += marker
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def create_clips(count=6, red=0.06, marker=0.0):
    """Create positive and negative clips in pairs with equal colours, so that colour does not predict the label."""
    variants = [(red, marker, POSITIVE), (0, 0, NEGATIVE)]
    return [
        (create_clip(np.random.default_rng(seed), red, marker=marker), labels)
        for seed in range(count)
        for red, marker, labels in variants
    ]


@pytest.fixture(scope="module", autouse=True)
def single_torch_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def refinement():
    fractions = []
    result = refine_graphs(ENCODER, [ALARM, OTHER], NORMAL, create_clips(marker=0.1), progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    return result


@pytest.fixture
def skip_head_training(monkeypatch):
    monkeypatch.setattr("workers.missionhd.training.class_trainer.train_head", lambda *_: {})


def compute_residuals(scorer, vectors):
    return scorer.create_temporal_state().process_frames(vectors, scorer.compute_margins(vectors))


def create_positive_clip(scene=0):
    return create_clip(np.random.default_rng(9), 0.06, scene, marker=0.1)


def test_irrelevant_cues_are_pruned_and_class_without_clips_is_unchanged(refinement):
    assert refinement.accepted
    assert get_connected_cues(refinement.graphs[0]) == RELEVANT_CUES
    assert (refinement.graphs[0].refined, refinement.graphs[1]) == (True, OTHER)
    assert "2 of 4 cues kept" in refinement.notes[0]


def test_head_localizes_event_after_profile_round_trip(refinement):
    stored = Profile.from_bytes(
        Profile(Manifest(encoder="colour", graphs=refinement.graphs), refinement.arrays).to_bytes()
    )
    residuals = compute_residuals(
        GraphScorer(ENCODER, stored.manifest.graphs, NORMAL, stored.arrays), create_positive_clip()
    )
    assert residuals[4:, 0].min() > residuals[:4, 0].max()
    assert not residuals[:, 1].any()


def test_incremental_and_batched_residuals_are_equal_and_causal(refinement):
    scorer = GraphScorer(ENCODER, refinement.graphs, NORMAL, refinement.arrays)
    vectors, state = np.tile(create_positive_clip(), (5, 1)), scorer.create_temporal_state()
    incremental = [
        state.process_frame(vector, margins)
        for vector, margins in zip(vectors, scorer.compute_margins(vectors), strict=True)
    ]
    assert len(vectors) > temporal_head.CONTEXT_LENGTH
    np.testing.assert_allclose(incremental, compute_residuals(scorer, vectors), atol=1e-3)


def test_residual_is_zero_on_unseen_scene(refinement):
    assert not compute_residuals(
        GraphScorer(ENCODER, refinement.graphs, NORMAL, refinement.arrays), create_positive_clip(scene=1)
    ).any()


def test_trained_parameters_survive_new_classes_but_not_graph_edit(refinement):
    trained, later = refinement.graphs[0], build_layered_graph("later", {"x": ["a green screen"]})
    alone = compute_log_odds(GraphScorer(ENCODER, [trained], NORMAL, refinement.arrays), create_positive_clip())
    beside = compute_log_odds(GraphScorer(ENCODER, [later, trained], NORMAL, refinement.arrays), create_positive_clip())
    np.testing.assert_allclose(beside[:, 1], alone[:, 0], atol=1e-3)
    edited = trained.model_copy(update={"edges": trained.edges[1:]})
    assert not compute_residuals(
        GraphScorer(ENCODER, [edited], NORMAL, refinement.arrays), create_positive_clip()
    ).any()


def test_residual_is_not_positive_after_normal_entry_is_added(refinement):
    assert (
        compute_residuals(
            GraphScorer(ENCODER, refinement.graphs, NORMAL, refinement.arrays), create_positive_clip()
        ).max()
        > 0
    )
    assert (
        compute_residuals(
            GraphScorer(ENCODER, refinement.graphs, [*NORMAL, "a red glow"], refinement.arrays), create_positive_clip()
        ).max()
        <= 0
    )


def test_stored_array_names_are_stable(refinement):
    head_keys = {"frame", "margin", "bias", "query", "key", "value", "age", "up", "down", "out"}
    stored_keys = {key.partition("/")[2] for key in refinement.arrays}
    assert stored_keys == {"scenes", "radius", "elsewhere", "normal", *head_keys}


def test_corrupt_class_parameters_are_rejected(refinement):
    damaged = {key: array[:1] if key.endswith("/frame") else array for key, array in refinement.arrays.items()}
    with pytest.raises(InputError, match="damaged"):
        GraphScorer(ENCODER, refinement.graphs, NORMAL, damaged)


def test_head_suppresses_false_alerts_that_graph_cannot_separate():
    rng, graph = np.random.default_rng(1), build_layered_graph("alarm", {"heat": RELEVANT_CUES})
    clips = [
        (create_clip(rng, 0.1, marker=marker), labels)
        for _ in range(4)
        for marker, labels in [(0, POSITIVE), (0.2, NEGATIVE)]
    ]
    result = refine_graphs(ENCODER, [graph], NORMAL, clips)
    scorer = GraphScorer(ENCODER, result.graphs, NORMAL, result.arrays)
    true_alert, false_alert = (
        compute_log_odds(scorer, create_clip(rng, 0.1, marker=marker)).max() for marker in (0, 0.2)
    )
    alert_threshold = temporal_head.LOG_ODDS_PER_COSINE * temporal_head.ALERT_MARGIN
    assert compute_log_odds(GraphScorer(ENCODER, [graph], NORMAL), clips[1][0]).max() > alert_threshold
    assert true_alert > alert_threshold > false_alert


@pytest.mark.usefixtures("skip_head_training")
def test_refinement_with_lower_held_out_auc_is_rejected(monkeypatch, refinement):
    def decode_irrelevant_cues(graph, vector, threshold):
        return [np.array([[0, 0], [0, 0], [0, 1], [0, 1]], np.float32), np.ones((2, 1), np.float32)]

    monkeypatch.setattr("workers.missionhd.training.class_trainer.decode_edges", decode_irrelevant_cues)
    result = refine_graphs(ENCODER, refinement.graphs, NORMAL, create_clips(), previous=refinement.arrays)
    assert (result.accepted, result.graphs, result.arrays.keys()) == (
        False,
        refinement.graphs,
        refinement.arrays.keys(),
    )
    assert "left as it was" in result.notes[0]


@pytest.mark.usefixtures("skip_head_training")
def test_refinement_connects_relevant_cue_without_edge():
    disconnected = ALARM.model_copy(update={"edges": [edge for edge in ALARM.edges if edge.source != RELEVANT_CUES[1]]})
    result = refine_graphs(ENCODER, [disconnected], NORMAL, create_clips(), config=TrainingConfig(rounds=2))
    assert get_connected_cues(result.graphs[0]) == RELEVANT_CUES


@pytest.mark.usefixtures("skip_head_training")
def test_library_cues_keep_their_weight_on_unseen_scenes():
    cue = "a bright blue electrical arc"
    graph = build_layered_graph("alarm", {"heat": [*RELEVANT_CUES, cue]}, source="library")
    result = refine_graphs(ENCODER, [graph], NORMAL, create_clips())
    assert cue not in get_connected_cues(result.graphs[0])
    seen_frame, unseen_frame = (create_clip(np.random.default_rng(3), scene=scene)[:1] for scene in (0, 1))
    seen_frame[:, 2] = unseen_frame[:, 2] = 0.15
    before, after = GraphScorer(ENCODER, [graph], NORMAL), GraphScorer(ENCODER, result.graphs, NORMAL, result.arrays)
    assert after.compute_margins(seen_frame) < before.compute_margins(seen_frame) - 0.02
    np.testing.assert_allclose(after.compute_margins(unseen_frame), before.compute_margins(unseen_frame), atol=1e-3)


def test_single_identical_frames_do_not_break_training():
    clips = [(create_positive_clip()[:1], labels) for labels in [POSITIVE, NEGATIVE] * 3]
    result = refine_graphs(ENCODER, [ALARM], NORMAL, clips)
    assert np.isfinite(
        compute_log_odds(GraphScorer(ENCODER, result.graphs, NORMAL, result.arrays), create_positive_clip())
    ).all()


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        (create_clips(2), "'alarm' needs 1 more clip with it and 1 more clip without it"),
        (create_clips(3)[::2], "'alarm' needs 3 more clips without it"),
        ([], "it takes 3 clips that show an abnormal class and 3 that do not"),
    ],
)
def test_insufficient_clips_error_states_missing_count(clips, message):
    with pytest.raises(InputError, match=message):
        refine_graphs(ENCODER, [ALARM], NORMAL, clips)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_prunes_the_same_cues():
    result = refine_graphs(ENCODER, [ALARM], NORMAL, create_clips(), config=TrainingConfig(device="cuda"))
    assert get_connected_cues(result.graphs[0]) == RELEVANT_CUES
