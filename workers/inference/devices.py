"""Selects the fastest device and precision that this machine has."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from schemas.base import RgbImage
from schemas.errors import InputError
from schemas.settings import ModelSettings
from workers.photos import load_photo

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class DeviceConfig:
    device: torch.device
    dtype: torch.dtype
    int8: bool
    """Whether the linear layers run in 8 bits, with `dtype` between them."""
    compiled: bool = False
    """Whether the encoder is compiled. It applies to CUDA only."""

    def __str__(self) -> str:
        return f"{self.device.type} {'int8' if self.int8 else str(self.dtype).removeprefix('torch.')}"


def select_device(settings: ModelSettings) -> DeviceConfig:
    if settings.threads:
        torch.set_num_threads(settings.threads)
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = next(name for name in available if available[name]) if settings.device == "auto" else settings.device
    if not available[device]:
        raise InputError(f"WATCHWORD_DEVICE is {device}, but this machine has no such device")
    compiled = bool(settings.compile_encoder)
    if settings.precision in DTYPES:
        return DeviceConfig(torch.device(device), DTYPES[settings.precision], int8=False, compiled=compiled)
    features = torch.cpu.get_capabilities()
    int8 = device == "cpu" and bool(features.get("avx2"))
    if settings.precision == "int8" and not int8:
        raise InputError("WATCHWORD_PRECISION is int8, which needs an x86 CPU with AVX2 as the device")
    if device != "cpu":
        return DeviceConfig(torch.device(device), torch.float16, int8=False, compiled=compiled)
    return DeviceConfig(torch.device(device), torch.bfloat16 if features.get("avx512_bf16") else torch.float32, int8)


def load_calibration_images(side_px: int) -> list[RgbImage]:
    """Return the square photographs on which the 8-bit layers are balanced."""
    photos = [load_photo("astronaut"), load_photo("rocket"), load_photo("coffee"), load_photo("photographer")]
    return [np.asarray(cv2.resize(photo, (side_px,) * 2, interpolation=cv2.INTER_AREA), np.uint8) for photo in photos]
