from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from workers.runtime.watch.assignment import ISOLATION_CRASH_COUNT, StreamAssignment


def rebalance_until_stable(capacities, camera_ids, owners, busy_ids=()):
    """Run the workers in turn until `owners` stops changing. Return the number of released cameras."""
    release_count = 0
    for _ in range(20):
        previous_owners = dict(owners)
        for worker_id in capacities:
            assignment = StreamAssignment(worker_id, capacities, dict(owners))
            owners |= dict.fromkeys(assignment.select_cameras_to_claim(camera_ids), worker_id)
            for camera_id in assignment.select_cameras_to_release(camera_ids, busy_ids):
                del owners[camera_id]
                release_count += 1
        if owners == previous_owners:
            return release_count
    raise AssertionError("the assignment did not converge in 20 rounds")


def create_camera_ids(count):
    return [f"camera{index}" for index in range(count)]


def test_cameras_are_assigned_by_capacity():
    owners = {}
    rebalance_until_stable({"big": 30, "small": 10}, create_camera_ids(40), owners)
    assert Counter(owners.values()) == {"big": 30, "small": 10}


def test_new_worker_gets_its_quota_and_no_other_camera_moves():
    owners = dict.fromkeys(create_camera_ids(10), "old")
    assert rebalance_until_stable({"old": 1, "new": 1}, create_camera_ids(10), owners) == 5
    assert Counter(owners.values()) == {"old": 5, "new": 5}


def test_busy_camera_is_not_released():
    camera_ids = create_camera_ids(4)
    owners = dict.fromkeys(camera_ids, "old")
    rebalance_until_stable({"old": 1, "new": 1}, camera_ids, owners, busy_ids=camera_ids[:3])
    assert [owners[camera_id] for camera_id in camera_ids] == ["old", "old", "old", "new"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=5), st.lists(st.integers(-1, 4), max_size=40))
def test_every_camera_gets_an_owner_within_its_quota_from_any_initial_state(weights, owner_indices):
    capacities = {f"w{index}": weight for index, weight in enumerate(weights)}
    camera_ids = create_camera_ids(len(owner_indices))
    owners = {
        camera_id: f"w{index}"
        for camera_id, index in zip(camera_ids, owner_indices, strict=True)
        if f"w{index}" in capacities
    }
    rebalance_until_stable(capacities, camera_ids, owners)
    assert set(owners) == set(camera_ids)
    for worker_id, count in Counter(owners.values()).items():
        assert count <= StreamAssignment(worker_id, capacities, owners).compute_quota(worker_id, len(camera_ids))


def test_uploads_are_claimed_oldest_first_and_two_at_a_time():
    assignment = StreamAssignment("local", {"local": 1}, {"a": "local", "b": "other"})
    assert assignment.select_upload(["a", "b", "c", "d"], reading_count=1, crashes={}) == "c"
    assert assignment.select_upload(["a", "b", "c", "d"], reading_count=2, crashes={}) is None


def test_upload_with_repeated_crashes_runs_alone():
    assignment = StreamAssignment("local", {"local": 1}, {"a": "local"})
    assert assignment.select_upload(["a", "b"], 1, {"a": ISOLATION_CRASH_COUNT}) is None
    assert assignment.select_upload(["a", "b"], 1, {"b": ISOLATION_CRASH_COUNT}) is None
    assert assignment.select_upload(["b"], 0, {"b": ISOLATION_CRASH_COUNT}) == "b"


def test_patrol_quota_is_proportional_to_camera_count():
    camera_ids = create_camera_ids(4)
    owners = dict(zip(camera_ids, "aaab", strict=True))
    assignments = [StreamAssignment(worker_id, {"a": 1, "b": 1}, owners) for worker_id in "ab"]
    assert [assignment.compute_patrol_quota(camera_ids, review_slots=8) for assignment in assignments] == [6, 2]
    assert assignments[0].compute_patrol_quota(camera_ids, review_slots=0) == 0
