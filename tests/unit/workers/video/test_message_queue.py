from collections import Counter

from workers.types import Motion, Sample
from workers.video.pool.message_queue import FairMessageQueue
from workers.video.pool.messages import CameraOffline, FileEnded, SamplesDropped


def create_sample(t, images=("image",), is_crop=False):
    return Sample(t, t, list(images), b"", b"", Motion(), is_crop)


def create_queue(cameras=(), files=()):
    queue = FairMessageQueue()
    for stream_id in (*cameras, *files):
        queue.add_stream(stream_id, is_live=stream_id in cameras)
    return queue


def test_overload_drops_evenly_counts_exactly_and_bounds_latency():
    queue, delivered, dropped = create_queue(range(10)), Counter(), Counter()
    for step in range(200):
        for camera in range(10):
            queue.put(camera, create_sample(step / 2))
        for camera, message in queue.take_batch(3 if step < 199 else 1000):
            if isinstance(message, SamplesDropped):
                dropped[camera] += message.count
            else:
                delivered[camera] += 1
                assert step / 2 - message.t < (3 if step < 20 else 1)
    assert max(delivered.values()) - min(delivered.values()) <= 1
    assert all(delivered[camera] + dropped[camera] == 200 for camera in range(10))


def test_short_backlog_drops_only_crop_samples():
    queue = create_queue([0])
    for slot in range(11):
        queue.put(0, create_sample(slot / 4, is_crop=slot % 2 == 1))
    dropped, *kept = [message for _, message in queue.take_batch(100)]
    assert dropped == SamplesDropped(0, crop_count=5)
    assert [message.t for message in kept] == [0, 0.5, 1, 1.5, 2, 2.5]


def test_crop_samples_use_spare_capacity_and_never_displace_full_frames():
    def measure_crop_fraction(images_per_slot):
        queue, received = create_queue(range(8)), []
        for slot in range(400):
            for camera in range(8):
                queue.put(camera, create_sample(slot / 4, is_crop=slot % 2 == 1))
            received += [(slot / 4, message) for _, message in queue.take_batch(images_per_slot)]
        samples = [(now, message) for now, message in received if isinstance(message, Sample)]
        assert sum(message.count for _, message in received if isinstance(message, SamplesDropped)) == 0
        assert max(now - message.t for now, message in samples) <= 1
        return sum(message.is_crop for _, message in samples) / (8 * 200)

    assert measure_crop_fraction(8) == 1
    assert 0 < measure_crop_fraction(5) < 0.3


def test_unchanged_sample_inherits_dropped_images_and_status_messages_are_kept():
    queue = create_queue([0])
    for message in (
        create_sample(0, ["full frame"]),
        create_sample(0.25, ["crop"], is_crop=True),
        CameraOffline("reason"),
        create_sample(9, []),
    ):
        queue.put(0, message)
    assert [message for _, message in queue.take_batch(9)] == [
        SamplesDropped(1, 1),
        CameraOffline("reason"),
        create_sample(9, ["full frame"]),
    ]


def test_files_lose_no_samples_and_use_only_the_capacity_left_by_cameras():
    queue = create_queue(cameras=[0, 1], files=[2])
    for t in range(20):
        queue.put(2, create_sample(t))
    queue.put(2, FileEnded(20, 20))
    queue.put(0, create_sample(0))
    queue.put(1, create_sample(0))
    assert [stream_id for stream_id, _ in queue.take_batch(2)] == [0, 1]
    assert (
        queue.has_messages(),
        queue.has_messages(include_files=False),
        queue.take_batch(8, include_files=False),
    ) == (True, False, [])
    assert [message.t for _, message in queue.take_batch(8)] == [0, 1]
    queue.remove_stream(0)
    queue.remove_stream(1)
    assert [message for _, message in queue.take_batch(99)] == [*map(create_sample, range(2, 20)), FileEnded(20, 20)]
