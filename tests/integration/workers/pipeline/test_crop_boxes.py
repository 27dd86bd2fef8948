from dataclasses import replace
from io import BytesIO

import safetensors.numpy

from tests.support.streams import create_scene
from workers.detection.observations import ObservationBuilder
from workers.pipeline.observation_format import deserialize_observations, serialize_observations
from workers.pipeline.sample_format import SampleFileWriter, read_messages
from workers.types import InferencePlan, Motion, Sample
from workers.video.pool.messages import FileEnded

BOX = (0.0, 0.1, 0.55, 0.7)
IMAGE, JPEG, VECTORS = create_scene("red")
FULL_FRAME = Sample(0, 0, [IMAGE], JPEG, JPEG, Motion())
SAMPLES = [
    FULL_FRAME,
    replace(FULL_FRAME, t=0.25, is_crop=True, crop_box=BOX),
    replace(FULL_FRAME, t=0.5),
    replace(FULL_FRAME, t=1.5),
]


def build_observations():
    builder = ObservationBuilder()
    return [builder.add_sample(sample, VECTORS) for sample in SAMPLES]


def test_observation_has_the_box_while_it_has_the_crop_vector():
    actual = [(len(observation.vectors), observation.crop_box) for observation in build_observations()]
    assert actual == [(1, None), (2, BOX), (2, BOX), (1, None)]


def test_stored_observations_keep_their_boxes():
    restored = deserialize_observations(serialize_observations(build_observations(), "colour"), "colour")
    assert [observation.crop_box for observation in restored] == [None, BOX, BOX, None]


def test_observation_file_without_boxes_opens():
    arrays = safetensors.numpy.load(serialize_observations(build_observations(), "colour"))
    del arrays["crop_boxes"]
    restored = deserialize_observations(safetensors.numpy.save(arrays), "colour")
    assert [observation.crop_box for observation in restored] == [None] * 4


def test_cached_samples_keep_their_boxes():
    writer = SampleFileWriter(BytesIO())
    for sample in SAMPLES:
        writer.write_sample(sample, VECTORS)
    writer.write_footer(FileEnded(2, 2))
    _, *messages, _ = read_messages(writer.file, InferencePlan())
    assert [message.sample.crop_box for message in messages] == [None, BOX, None, None]
