"""The transformers back end, with a tiny RT-DETR that has random weights and a fixed input size."""

import json

import numpy as np
import pytest
import torch

from schemas.errors import InputError
from schemas.settings import ModelSettings
from workers.inference.detector_labels import read_detector_labels
from workers.inference.factory import load_detector

SIDE_PX = 64


@pytest.mark.parametrize("height", [SIDE_PX, SIDE_PX // 2])
def test_objects_equal_those_of_the_unmodified_model_on_a_letterbox(tiny_model, height):
    model, processor, detector = tiny_model
    image = np.random.default_rng(0).integers(0, 256, (height, SIDE_PX, 3), np.uint8)
    with torch.inference_mode():
        outputs = model(**processor(np.pad(image, ((0, SIDE_PX - height), (0, 0), (0, 0))), return_tensors="pt"))
    [expected] = processor.post_process_object_detection(outputs, threshold=0)
    boxes = (expected["boxes"] * torch.tensor([1, SIDE_PX / height] * 2)).clamp(0, 1)
    expected_rows = np.column_stack([expected["labels"], expected["scores"], boxes])
    [objects] = detector.detect_objects([image])
    assert detector.detect_objects([image[:, ::-1].copy()]) != [objects]
    assert detector.labels == ["person", "motorcycle"]
    assert np.ptp([each.score for each in objects]) > 0.01
    for each in objects:
        row = (detector.labels.index(each.label), each.score, *each.box)
        assert np.abs(expected_rows - row).max(axis=1).min() < 1e-3


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    # Imported here, because collection resolves even a lazy import of a test module in every pytest process.
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrImageProcessor, RTDetrResNetConfig

    directory = tmp_path_factory.mktemp("detector")
    torch.manual_seed(0)
    backbone = RTDetrResNetConfig(embedding_size=8, hidden_sizes=[16] * 4, depths=[1] * 4, out_indices=[2, 3, 4])
    sizes = {"encoder_hidden_dim": 32, "d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "decoder_layers": 1}
    config = RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16] * 3,
        decoder_in_channels=[32] * 3,
        num_queries=20,
        id2label={0: "Person", 1: "motorbike"},
        **sizes,
    )
    model = RTDetrForObjectDetection(config).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):  # With the default weights, the output hardly depends on the image.
            torch.nn.init.kaiming_normal_(module.weight)
    for name, buffer in model.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            buffer.add_(0.2 * torch.rand_like(buffer))
    processor = RTDetrImageProcessor(size={"height": SIDE_PX, "width": SIDE_PX})
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor, load_detector(ModelSettings(detector=str(directory), device="cpu", precision="fp32"))


def test_coco_classes_without_annotations_are_not_offered(tmp_path):
    labels = dict.fromkeys(range(91), "hat") | {1: "person", 90: "toothbrush"}
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["DetrForObjectDetection"], "id2label": labels}))
    actual = read_detector_labels("detr", tmp_path)
    assert (len(actual), actual[1], actual.get(26)) == (80, "person", None)


def test_directory_without_a_detector_is_rejected_at_first_use(tmp_path):
    detector = load_detector(ModelSettings(detector=str(tmp_path)))
    with pytest.raises(InputError, match="not a transformers object detection model"):
        detector.detect_objects([])
