"""The default encoder's embeddings of the demo scene and of the texts that the golden cases need.

Running this module records them again, which is needed only when a case asks for a new text.
"""

import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import av
import numpy as np

from schemas.definitions import DEFAULT_LISTS, Definitions
from schemas.settings import ModelSettings
from tests.support.fakes import ColourEncoder
from workers.detection.observations import ObservationBuilder
from workers.inference.factory import load_encoder
from workers.pipeline.batch_inference import embed_samples
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.observation_format import deserialize_observations, serialize_observations
from workers.types import SamplingConfig
from workers.video.sampling.sampler import Sampler
from workers.video.sources.demo import DEMO_DEFINITIONS, FPS, DemoScene

ARCHIVE = Path(__file__).parent / "demo-embeddings.zip"
ENCODER_NAME = "timm/ViT-B-16-SigLIP2"
DURATION_S = 90
CASES = {
    "demo": Definitions(**DEMO_DEFINITIONS.model_dump()),
    "related-classes": Definitions(
        normal=DEMO_DEFINITIONS.normal, abnormal=[*DEFAULT_LISTS.abnormal, "a cat", "a kitten"]
    ),
    "normal-only": Definitions(normal=DEMO_DEFINITIONS.normal),
}


class StoredEncoder:
    """Returns stored text embeddings. Given `source_encoder`, it embeds and stores the texts that it lacks."""

    name = fingerprint = ENCODER_NAME
    embed_sentences = ColourEncoder.embed_sentences

    def __init__(self, vectors, source_encoder=None):
        self.vectors, self._source_encoder = vectors, source_encoder

    def embed_texts(self, texts):
        if self._source_encoder:
            self.vectors |= zip(texts, self._source_encoder.embed_texts(texts).astype(np.float16), strict=True)
        return np.array([self.vectors[text] for text in texts], np.float32).reshape(-1, 768)


def load_recording():
    """Return the stored text encoder and the demo scene's observations."""
    with ZipFile(ARCHIVE) as archive:
        texts = json.loads(archive.read("texts.json"))
        vectors = np.frombuffer(archive.read("texts.float16"), "<f2").reshape(len(texts), -1)
        return StoredEncoder(dict(zip(texts, vectors, strict=True))), deserialize_observations(
            archive.read("observations"), ENCODER_NAME
        )


def main():
    encoder = load_encoder(ModelSettings(encoder=ENCODER_NAME))
    scene, sampler, builder = DemoScene(), Sampler(SamplingConfig(encoder.input_px)), ObservationBuilder()
    observations = []
    for t in (np.arange(DURATION_S * FPS) / FPS).tolist():
        if sample := sampler.sample_frame(av.VideoFrame.from_ndarray(scene.draw_frame(t), format="rgb24"), t):
            observations.append(builder.add_sample(sample, embed_samples(encoder, [sample])[0]))
    stored_encoder = StoredEncoder({}, encoder)
    for definitions in CASES.values():
        build_detection_model(stored_encoder, definitions)
    with ZipFile(ARCHIVE, "w", ZIP_DEFLATED) as archive:
        archive.writestr("observations", serialize_observations(observations, ENCODER_NAME))
        archive.writestr("texts.json", json.dumps(list(stored_encoder.vectors)))
        archive.writestr("texts.float16", np.array(list(stored_encoder.vectors.values()), "<f2").tobytes())


if __name__ == "__main__":
    main()
