"""Compares the CUDA encoder with an eager forward pass, from images in host memory to vectors in host memory.

python -m benchmarks.cuda_encoder [--batch-sizes 8 64 256]
"""

import time

import numpy as np
import torch

from benchmarks.common import create_parser
from schemas.settings import ModelSettings
from workers.inference.backends.torch_encoder import OpenClipEncoder
from workers.inference.devices import load_calibration_images, select_device
from workers.inference.factory import load_encoder
from workers.inference.model_download import resolve_model_directory

DURATION_S = 1.0


def measure_images_per_s(embed_images, images):
    embed_images(images)
    count, start = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - start) < DURATION_S:
        count += len(embed_images(images))
    return count / elapsed_s


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 64, 256])
    batch_sizes = parser.parse_args().batch_sizes
    settings = ModelSettings(device="cuda", compile_encoder=True)
    photos = load_calibration_images(load_encoder(settings).input_px)
    encoder = OpenClipEncoder(resolve_model_directory(settings.encoder), select_device(settings))
    start = time.perf_counter()
    vectors = encoder.embed_images(photos)
    print(f"{torch.cuda.get_device_name()}: compiled in {time.perf_counter() - start:.0f} s")

    def embed_eagerly(images):
        return torch.nn.functional.normalize(encoder._embed_batch(images).float()).cpu().numpy()

    print(f"Largest difference from eager in a vector component: {np.abs(vectors - embed_eagerly(photos)).max():.5f}")
    for batch_size in batch_sizes:
        images = [photos[index % len(photos)] for index in range(batch_size)]
        eager, compiled = (measure_images_per_s(function, images) for function in (embed_eagerly, encoder.embed_images))
        print(
            f"Batch {batch_size}: eager {eager:,.0f} images/s, compiled {compiled:,.0f} ({compiled / eager:.1f} times)"
        )


if __name__ == "__main__":
    main()
