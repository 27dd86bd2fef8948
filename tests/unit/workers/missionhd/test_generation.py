import pytest

from schemas.errors import VlmError
from tests.support.fakes import ColourEncoder, ScriptedVlm
from workers.missionhd.generation.candidates import parse_cues
from workers.missionhd.generation.generator import generate_graph, load_cached_graph

ENCODER = ColourEncoder()
NORMAL = ["a grey screen"]


class FixedReplyVlm:
    name = "fixed-reply"

    def __init__(self, reply, fingerprint="fp32"):
        self.reply = reply
        self.fingerprint = fingerprint
        self.call_count = 0

    def generate_text(self, jpegs, prompt, max_tokens, deadline=None):
        self.call_count += 1
        return self.reply


@pytest.mark.parametrize(
    ("reply", "cues"),
    [
        ("1. The person is lying on the ground, in pain.\n2. A pers", ["a person lying on the ground"]),
        ("Here are some:\n- **Flames**: Orange flames on a roof.", ["orange flames on a roof"]),
        ("The camera shows a broken window. The old man is limping.", ["a broken window", "an old man limping"]),
        ("A loud noise is heard.\nThere is no smoke.\nI cannot help.\nDanger.", []),
    ],
)
def test_parse_cues_extracts_visual_descriptions(reply, cues):
    assert parse_cues(reply) == cues


def test_off_topic_cues_and_lookalikes_of_normal_are_filtered(tmp_path):
    vlm = FixedReplyVlm("1. Bright red sparks.\n2. Wooden spoons.\n3. A grey screen.\n4. A red lamp on a desk.")
    graph = generate_graph("a red warning", [*NORMAL, "a red lamp on a desk"], vlm, ENCODER, tmp_path)
    assert graph.source == "generated"
    assert graph.layers[0] == ["a red warning", "bright red sparks"]


def test_label_paraphrased_as_library_class_gets_its_cues(tmp_path):
    class IdiomAwareEncoder(ColourEncoder):
        def embed_texts(self, texts):
            return super().embed_texts([text.replace("coming a cropper", "falling") for text in texts])

    graph = generate_graph(
        "coming a cropper", NORMAL, FixedReplyVlm("A person is falling over."), IdiomAwareEncoder(), tmp_path
    )
    assert "a person falling to the floor" in graph.layers[0]
    narrower = generate_graph("falling rocks", NORMAL, FixedReplyVlm("A person is falling over."), ENCODER, tmp_path)
    assert "a person falling to the floor" not in narrower.layers[0]


def test_cue_must_preserve_qualifier(tmp_path):
    vlm = FixedReplyVlm("A red van.\nA red lorry by the gate.")
    cues = generate_graph("a red van near the gate", NORMAL, vlm, ENCODER, tmp_path).layers[0]
    assert cues == ["a red van near the gate", "a red lorry by the gate"]


def test_cue_for_negated_label_must_not_name_absent_object(tmp_path):
    graph = generate_graph("no yellow jacket", NORMAL, FixedReplyVlm("A yellow jacket on a man."), ENCODER, tmp_path)
    assert (graph.layers[0], graph.lookalikes) == (["no yellow jacket"], ["yellow jacket"])


def test_candidates_are_cached_and_refiltered_for_new_normal_list(tmp_path):
    vlm = FixedReplyVlm("Bright red sparks.")
    assert load_cached_graph("a red warning", NORMAL, vlm.fingerprint, ENCODER, tmp_path) is None
    graph = generate_graph("a red warning", NORMAL, vlm, ENCODER, tmp_path)
    call_count = vlm.call_count
    assert load_cached_graph("a red warning", NORMAL, vlm.fingerprint, ENCODER, tmp_path) == graph
    assert generate_graph("a red warning", ["bright red sparks"], vlm, ENCODER, tmp_path).layers[0] == ["a red warning"]
    assert vlm.call_count == call_count


def test_cache_is_keyed_by_vlm_fingerprint(tmp_path):
    generate_graph("a red warning", NORMAL, FixedReplyVlm("Bright red sparks.", "int8"), ENCODER, tmp_path)
    graph = generate_graph("a red warning", NORMAL, FixedReplyVlm("A flashing red lamp.", "fp32"), ENCODER, tmp_path)
    assert graph.layers[0] == ["a red warning", "a flashing red lamp"]


def test_corrupt_cache_file_is_regenerated(tmp_path):
    graph = generate_graph("a red warning", NORMAL, FixedReplyVlm("Bright red sparks."), ENCODER, tmp_path)
    next(tmp_path.rglob("*.json")).write_text('{"dur')
    assert generate_graph("a red warning", NORMAL, FixedReplyVlm("Bright red sparks."), ENCODER, tmp_path) == graph


def test_vlm_error_propagates_and_is_not_cached(tmp_path):
    with pytest.raises(VlmError):
        generate_graph("a red warning", NORMAL, ScriptedVlm("down"), ENCODER, tmp_path)
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("label", ["a red screen", "{0} %s", "red", "x" * 500])
def test_unusable_replies_leave_label_as_only_cue(label, tmp_path):
    assert generate_graph(label, NORMAL, ScriptedVlm(), ENCODER, tmp_path).layers[0] == [label]
