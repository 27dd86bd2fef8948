import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support.fakes import ColourDetector, ColourEncoder, ColourVideoEncoder
from tests.support.service import ROOT
from tests.support.videos import draw_objects
from workers.inference.client import BUFFER_IMAGES, InferenceClient, RemoteDetector, RemoteVideoEncoder

ENCODER = ColourEncoder()
SERVER_SCRIPT = """
import pathlib, sys
from tests.support.fakes import create_vision_models
from workers.inference.server import InferenceServer
InferenceServer(create_vision_models()).serve_forever(pathlib.Path(sys.argv[1]))
"""


def create_images(count, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, ENCODER.input_px, ENCODER.input_px, 3), np.uint8))


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory) / "inference.sock"


@pytest.fixture
def start_server(socket_path):
    processes = []

    def start_process():
        processes.append(subprocess.Popen([sys.executable, "-c", SERVER_SCRIPT, socket_path], cwd=ROOT))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def test_concurrent_clients_each_get_their_own_vectors(start_server, socket_path):
    start_server()
    client = InferenceClient(socket_path)
    assert (client.name, client.fingerprint, client.input_px) == (ENCODER.name, ENCODER.fingerprint, ENCODER.input_px)
    batches = [create_images(count, seed) for seed, count in enumerate([0, 1, 7, BUFFER_IMAGES + 3] * 4)]
    with ThreadPoolExecutor(4) as pool:
        for images, vectors in zip(batches, pool.map(lambda images: client.embed_images(images), batches), strict=True):
            np.testing.assert_array_equal(vectors, ENCODER.embed_images(images))
    np.testing.assert_array_equal(client.embed_texts(["a red screen"]), ENCODER.embed_texts(["a red screen"]))
    np.testing.assert_array_equal(client.embed_sentences(["Sturz"]), ENCODER.embed_sentences(["Sturz"]))
    detector, images = RemoteDetector(client), [draw_objects([("red", (0.25, 0.25, 0.5, 0.5))])]
    assert (detector.labels, detector.fingerprint) == (ColourDetector.labels, ColourDetector.fingerprint)
    assert detector.detect_objects(images) == ColourDetector().detect_objects(images) != [[]]
    video_encoder, clips = RemoteVideoEncoder(client), [np.stack(create_images(4))]
    assert video_encoder.fingerprint == ColourVideoEncoder.fingerprint
    np.testing.assert_array_equal(video_encoder.embed_clips(clips), ColourVideoEncoder().embed_clips(clips))
    np.testing.assert_array_equal(video_encoder.embed_texts(["red"]), ColourVideoEncoder().embed_texts(["red"]))


def test_a_request_survives_a_restart_of_the_server(start_server, socket_path):
    server = start_server()
    client = InferenceClient(socket_path)
    server.kill()
    server.wait()
    start_server()
    np.testing.assert_array_equal(client.embed_images(create_images(3)), ENCODER.embed_images(create_images(3)))


def test_a_failed_text_request_raises_in_the_client_only(start_server, socket_path):
    start_server()
    client = InferenceClient(socket_path)
    with pytest.raises(RuntimeError, match="failed with AttributeError"):
        client.embed_texts([None])
    assert client.embed_texts(["a red screen"]).shape[0] == 1
