import numpy as np
import pytest
import torch

from workers.inference.backends.cuda_graphs import BATCH_SIZES, CudaGraphRunner


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_padded_and_split_batches_keep_their_rows():
    runner = CudaGraphRunner(lambda pixels: pixels.float().sum((1, 2)), side_px=4)
    for count in (1, BATCH_SIZES[0] + 1, 2 * BATCH_SIZES[-1] + 3):
        images = np.random.default_rng(count).integers(0, 256, (count, 4, 4, 3), np.uint8)
        np.testing.assert_array_equal(runner.embed_images(list(images)).numpy(), images.sum((1, 2)))
