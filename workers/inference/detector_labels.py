"""Reads a detector's class names, in one spelling for every model."""

import json
from pathlib import Path

from schemas.errors import InputError

COCO_SPELLINGS = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "hair dryer": "hair drier",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}
COCO_ID_COUNT = 91
UNANNOTATED_COCO_IDS = frozenset({0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
"""Configurations name these classes ("hat", "door"), but COCO has no boxes for them, so they are never detected."""


def normalize_object_class(name: str) -> str:
    name = " ".join(name.replace("_", " ").casefold().split())
    return COCO_SPELLINGS.get(name, name)


def read_detector_labels(name: str, model_directory: Path) -> dict[int, str]:
    """Return the classes that the model can detect, by class id."""
    config_path = model_directory / "config.json"
    config = json.loads(config_path.read_bytes()) if config_path.is_file() else {}
    if not any(each.endswith("ForObjectDetection") for each in config.get("architectures") or []):
        raise InputError(f"the detector {name!r} is not a transformers object detection model")
    labels = {int(class_id): normalize_object_class(label) for class_id, label in config.get("id2label", {}).items()}
    is_coco = len(labels) == COCO_ID_COUNT and labels.get(COCO_ID_COUNT - 1) == "toothbrush"
    return {
        class_id: labels[class_id] for class_id in sorted(labels.keys() - (UNANNOTATED_COCO_IDS if is_coco else set()))
    }
