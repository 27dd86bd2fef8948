import pytest
from redis import RedisError

from schemas.storage.leadership import LeaderLock
from tests.support.waiting import wait_until

KEY = "leader"


@pytest.fixture
def leader(store):
    lock = LeaderLock(store.redis, KEY, ttl_s=600)
    assert lock.try_acquire()
    return lock


@pytest.fixture
def follower(store):
    return LeaderLock(store.redis, KEY, ttl_s=600)


def test_a_held_lock_cannot_be_acquired_even_by_its_holder(leader, follower):
    assert not follower.try_acquire()
    assert not leader.try_acquire()


def test_each_key_has_its_own_leader(store, leader):
    assert LeaderLock(store.redis, "another key", ttl_s=600).try_acquire()


def test_only_the_leader_can_release_the_lock(leader, follower):
    follower.release_if_held()
    assert not follower.try_acquire()
    leader.release_if_held()
    assert follower.try_acquire()


def test_renewal_restarts_the_ttl(store, leader):
    store.redis.expire(KEY, 100)
    leader.renew_ttl()
    assert 100 < store.redis.ttl(KEY) <= 600


def test_an_expired_leader_cannot_renew_or_release_its_successors_lock(store, leader, follower):
    store.redis.pexpire(KEY, 1)
    wait_until(follower.try_acquire)
    with pytest.raises(RedisError):
        leader.renew_ttl()
    leader.release_if_held()
    assert not leader.try_acquire()


def test_a_lock_that_is_left_to_expire_can_be_acquired_again(store, leader):
    store.redis.pexpire(KEY, 1)
    wait_until(leader.try_acquire)
