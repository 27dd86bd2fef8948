"""The object detector: any transformers object detection model, run by torch."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torchvision.ops import batched_nms, nms
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging as transformers_logging

from schemas.base import RgbImage
from workers.inference.devices import DeviceConfig
from workers.types import DetectedObject

MIN_SCORE = 0.1
"""Low, because the tracker uses weak detections to continue existing tracks."""
DUPLICATE_IOU = 0.7
CROSS_CLASS_DUPLICATE_IOU = 0.9
"""One vehicle is often reported as both a car and a truck."""
STRIDE_PX = 32
BATCH_SIZES = {"cpu": 1, "mps": 8, "cuda": 16}


class TransformersDetector:
    def __init__(self, model_directory: Path, labels_by_id: dict[int, str], config: DeviceConfig) -> None:
        transformers_logging.disable_progress_bar()
        transformers_logging.set_verbosity_error()  # It would list the unused batch counters of each batch norm.
        self._labels_by_id = labels_by_id
        self._config = config
        self._processor: Any = AutoImageProcessor.from_pretrained(model_directory)
        model = AutoModelForObjectDetection.from_pretrained(model_directory, dtype=torch.float32, use_safetensors=True)
        _fold_batch_norms(model.eval().requires_grad_(False))
        self._model = model.to(config.device, config.dtype, memory_format=torch.channels_last)

    def detect_objects(self, images: Sequence[RgbImage]) -> list[list[DetectedObject]]:
        inputs = [self._fit_image(image) for image in images]
        indices_by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(inputs):
            indices_by_shape[pixels.shape].append(index)
        objects = {}
        for indices in indices_by_shape.values():
            for batch in batched(indices, BATCH_SIZES[self._config.device.type], strict=False):
                for index, result in zip(batch, self._run_network([inputs[index][0] for index in batch]), strict=True):
                    objects[index] = self._convert_result(result, inputs[index][1])
        return [objects[index] for index in range(len(images))]

    def _fit_image(self, image: RgbImage) -> tuple[RgbImage, tuple[float, float]]:
        """Return the network's input, and the fractions of its width and height that `image` fills.

        A model with a fixed input size gets a letterbox. For any other, each side is rounded to the network's stride.
        """
        height, width = image.shape[:2]
        fixed_height, fixed_width = self._processor.size.get("height"), self._processor.size.get("width")
        if not fixed_height:
            size = [max(1, round(side / STRIDE_PX)) * STRIDE_PX for side in (width, height)]
            return np.asarray(cv2.resize(image, size), np.uint8), (1.0, 1.0)
        scale = min(fixed_width / width, fixed_height / height)
        width, height = max(1, round(width * scale)), max(1, round(height * scale))
        padded = np.zeros((fixed_height, fixed_width, 3), np.uint8)
        padded[:height, :width] = cv2.resize(image, (width, height))
        return padded, (width / fixed_width, height / fixed_height)

    @torch.inference_mode()
    def _run_network(self, images: list[RgbImage]) -> list[dict[str, Tensor]]:
        pixels = torch.from_numpy(np.stack(images)).to(self._config.device) / 255
        if self._processor.do_normalize:
            mean, std = pixels.new_tensor([self._processor.image_mean, self._processor.image_std])
            pixels = (pixels - mean) / std
        outputs = self._model(pixel_values=pixels.to(self._config.dtype).permute(0, 3, 1, 2))
        outputs.logits, outputs.pred_boxes = outputs.logits.float().cpu(), outputs.pred_boxes.float().cpu()
        if not (outputs.logits.isfinite().all() and outputs.pred_boxes.isfinite().all()):
            raise FloatingPointError(f"the detector's output is not finite at precision {self._config.dtype}")
        return self._processor.post_process_object_detection(outputs, threshold=MIN_SCORE)

    def _convert_result(self, result: dict[str, Tensor], filled: tuple[float, float]) -> list[DetectedObject]:
        """Return the objects in descending order of score, without duplicates."""
        boxes = (result["boxes"] / torch.tensor(filled * 2)).clamp(0, 1)
        scores, class_ids = result["scores"], result["labels"]
        kept = batched_nms(boxes, scores, class_ids, DUPLICATE_IOU)
        kept = kept[nms(boxes[kept], scores[kept], CROSS_CLASS_DUPLICATE_IOU)]
        rows = zip(class_ids[kept].tolist(), scores[kept].tolist(), boxes[kept].tolist(), strict=True)
        return [
            DetectedObject(self._labels_by_id[class_id], score, (left, top, right, bottom))
            for class_id, score, (left, top, right, bottom) in rows
            if class_id in self._labels_by_id and right > left and bottom > top
        ]


def _fold_batch_norms(model: nn.Module) -> None:
    """Fold each batch normalisation into the convolution that is declared directly before it."""
    for parent in list(model.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("BatchNorm2d"):
                statistics = (norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5), norm.weight, norm.bias)
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                parent.register_module(name, nn.Identity())
