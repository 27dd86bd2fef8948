import av
import numpy as np
import pytest
from PIL import Image

from schemas.errors import InputError, VlmError
from schemas.limits import MAX_SIDE_PX
from tests.support.fakes import COLOURS, ColourEncoder, ScriptedVlm, compute_colour_fractions
from workers.images import decode_jpeg, encode_jpeg
from workers.suvad.example_captioning import extract_example_frames, propose_entries, summarize_caption


def create_solid_image(colour, side_px=64):
    return np.full((side_px, side_px, 3), COLOURS[colour], np.uint8)


def get_dominant_colours(jpegs):
    return [list(COLOURS)[compute_colour_fractions(decode_jpeg(jpeg)).argmax()] for jpeg in jpegs]


@pytest.mark.parametrize(
    ("caption", "entry"),
    [
        ("The image shows a man climbing a fence. It is dark.", "a man climbing a fence"),
        ("In this image, there are two people fighting, possibly over a bag.", "two people fighting"),
        ("A woman is lying on the floor next to the", "a woman lying on the floor"),
        ("...", ""),
    ],
)
def test_caption_is_truncated_to_main_clause(caption, entry):
    assert summarize_caption(caption) == entry


def test_duplicates_are_merged_and_sorted_by_frequency():
    jpegs = [
        encode_jpeg(create_solid_image(colour, side_px))
        for colour, side_px in [("blue", 64), ("red", 64), ("red", 48), ("red", 32)]
    ]
    assert propose_entries(jpegs, "normal", ScriptedVlm(), ColourEncoder()) == ["a red screen", "a blue screen"]


def test_abnormal_example_uses_more_anomalous_half_of_frames():
    vlm = ScriptedVlm()
    vlm.score_questions = lambda jpegs, questions: [float(get_dominant_colours(jpegs) == ["red"])]
    jpegs = [encode_jpeg(create_solid_image(colour)) for colour in ("grey", "red")]
    assert propose_entries(jpegs, "abnormal", vlm, ColourEncoder()) == ["a red screen"]
    assert propose_entries(jpegs, "normal", vlm, ColourEncoder()) == ["a grey screen", "a red screen"]


def test_unavailable_vlm_raises_error():
    with pytest.raises(VlmError):
        propose_entries(
            [encode_jpeg(create_solid_image("red"))], "abnormal", ScriptedVlm(fault="down"), ColourEncoder()
        )


@pytest.mark.parametrize(("image_format", "mode"), [("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"), ("WEBP", "RGB")])
def test_image_format_is_detected_from_content(tmp_path, image_format, mode):
    Image.fromarray(create_solid_image("red")).convert(mode).save(tmp_path / "upload", image_format)
    assert get_dominant_colours(extract_example_frames(tmp_path / "upload")) == ["red"]


def test_photo_is_rotated_by_exif_and_downscaled(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (2048, 1024)).save(tmp_path / "photo.jpg", exif=exif)
    assert decode_jpeg(extract_example_frames(tmp_path / "photo.jpg")[0]).shape == (512, 256, 3)


@pytest.mark.parametrize("frames_per_scene", [5, 300])
def test_frames_are_evenly_spaced_for_any_duration(tmp_path, frames_per_scene):
    scenes = ["red", "green", "blue", "yellow"]
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=64, height=64)
        for colour in np.repeat(scenes, frames_per_scene):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(create_solid_image(colour))))
        container.mux(stream.encode())
    assert get_dominant_colours(extract_example_frames(tmp_path / "clip.mp4")) == scenes


def test_invalid_file_is_rejected_with_cause(tmp_path):
    Image.new("1", (MAX_SIDE_PX + 1, 8)).save(tmp_path / "wide.png")
    Image.effect_noise((64, 64), 50).save(tmp_path / "truncated.png")
    (tmp_path / "truncated.png").write_bytes((tmp_path / "truncated.png").read_bytes()[:500])
    (tmp_path / "notes.jpg").write_text("not an image")
    for name, cause in [("wide.png", "over the limit"), ("truncated.png", "damaged"), ("notes.jpg", "not a video")]:
        with pytest.raises(InputError, match=cause):
            extract_example_frames(tmp_path / name)
