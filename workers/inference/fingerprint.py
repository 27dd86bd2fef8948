"""Model fingerprints, which key every cache of model outputs. Importing this module does not import torch."""

import hashlib
import os
from importlib.metadata import version
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from schemas.settings import ModelSettings

LIBRARIES = ("torch", "open-clip-torch", "timm", "transformers")
HARDWARE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA")


def compute_fingerprint(model_directory: Path, settings: ModelSettings) -> str:
    """Hash the weights' identity, the preprocessing, the back end and the precision of a model run in this process.

    `auto` settings are resolved only when torch loads, so the hardware that decides them is hashed as well.
    """
    model_files = [path.resolve() for path in sorted(model_directory.iterdir()) if path.is_file()]
    workers_directory = Path(__file__).parents[1]
    # The photographs calibrate the int8 layers.
    sources = [*workers_directory.glob("inference/**/*.py"), *workers_directory.glob("photos/*.jpg")]
    parts = (
        [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in model_files],
        [hashlib.sha256(path.read_bytes()).digest() for path in sorted(sources)],
        [version(library) for library in LIBRARIES],
        (settings.device, settings.precision, settings.compile_encoder),
        (__cpu_features__, sorted(Path("/dev").glob("nvidia[0-9]*")), [*map(os.environ.get, HARDWARE_VARIABLES)]),
    )
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
