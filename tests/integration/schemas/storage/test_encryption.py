"""Camera and channel secrets are encrypted, and format 1 is migrated, with a key that stays outside Redis."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from itsdangerous import URLSafeSerializer

from schemas.camera_urls import parse_camera_url
from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.settings import StorageSettings
from schemas.storage import FORMAT_VERSION, Store, keys
from schemas.storage.key_registration import LOST_URL
from schemas.streams import StreamConfig, get_utc_now
from tests.support.gateway import create_incident
from tests.support.redis import RedisServer

CANARY = "canary"
SOURCE = f"rtsp://viewer:{CANARY}-1@127.0.0.1:9/{CANARY}-2"
CAMERA = StreamConfig(id="door", kind="camera", name="Door", url=parse_camera_url(SOURCE).redacted)
CHANNEL = StoredChannel(
    id="hook",
    kind="webhook",
    target="127.0.0.1:9",
    created_at=get_utc_now(),
    labels=["fall"],
    url=f"http://127.0.0.1:9/{CANARY}-3",
    username=f"{CANARY}-4",
    password=f"{CANARY}-5",
    secret="whsec_" + CANARY * 6,
)
LINK_KEY = "fedcba9876543210" * 4
SHARED_KEY = "0123456789abcdef" * 4


@pytest.fixture
def server():
    with RedisServer(durable=True) as server:
        with server.create_client() as client:
            client.config_set("rdbcompression", "no")  # Compression could hide a secret from the search.
        yield server


@pytest.fixture
def open_store(server, tmp_path):
    def open_store(host="first", **settings):
        store = Store(StorageSettings(data_dir=tmp_path / host, redis_url=server.url, **settings))
        store.initialize_format()
        return store

    return open_store


@pytest.fixture
def format_1(server):
    """Write current, replaced, deleted and temporary secrets as format 1 does."""
    with server.create_client() as client:
        client.set(keys.FORMAT, 1)
        client.hset(keys.STREAMS, CAMERA.id, CAMERA.model_dump_json())
        client.hset(keys.SOURCE_URLS, mapping={CAMERA.id: f"{SOURCE}-replaced", "deleted": f"{SOURCE}-deleted"})
        client.hset(keys.SOURCE_URLS, CAMERA.id, SOURCE)
        client.hdel(keys.SOURCE_URLS, "deleted")
        client.hset(keys.CHANNELS, CHANNEL.id, CHANNEL.model_dump_json())
        client.set(keys.build_temporary_source_key("test"), SOURCE, ex=120)
    assert CANARY in read_redis_files(server)


def read_redis_files(server):
    directory = Path(server.url.removeprefix("unix://")).parent
    return "".join(path.read_text("latin-1") for path in directory.rglob("*") if path.is_file())


def add_secrets(store):
    store.streams.add(CAMERA, SOURCE)
    store.channels.add(CHANNEL)


def assert_secrets_are_encrypted(store, server):
    assert store.streams.get_source_url(CAMERA.id) == SOURCE
    assert store.channels.list_all() == [CHANNEL]
    assert int(store.redis.get(keys.FORMAT)) == FORMAT_VERSION
    assert CANARY not in read_redis_files(server)


def test_no_secret_and_no_key_reaches_redis(open_store, server):
    store = open_store()
    add_secrets(store)
    store.streams.update(CAMERA.id, lambda config: config, SOURCE)
    store.channels.update(CHANNEL.id, lambda channel: channel)
    assert store.streams.get_source_url(store.streams.store_temporary_source(SOURCE)) == SOURCE
    assert_secrets_are_encrypted(store, server)
    key_path = store.settings.data_dir / "encryption-key"
    assert key_path.stat().st_mode & 0o077 == 0
    assert key_path.read_text().strip() not in read_redis_files(server)


def test_hosts_share_the_key_through_the_setting(open_store, server, tmp_path):
    add_secrets(open_store())
    key = (tmp_path / "first" / "encryption-key").read_text()
    assert_secrets_are_encrypted(open_store("second", encryption_key=key), server)
    assert not any((tmp_path / "second").iterdir())


@pytest.mark.parametrize(("key", "problem"), [(None, "is missing"), (SHARED_KEY, "is wrong")])
def test_another_key_is_rejected_and_changes_nothing(open_store, server, key, problem):
    add_secrets(open_store())
    with pytest.raises(InputError, match=rf"{problem}.*first/encryption-key.*WATCHWORD_ENCRYPTION_KEY"):
        open_store("second", encryption_key=key, lost_key_id="another id")
    assert_secrets_are_encrypted(open_store(), server)


def test_a_short_key_is_rejected(open_store):
    with pytest.raises(InputError, match="fewer than 32 characters"):
        open_store(encryption_key="password")


def test_a_lost_key_discards_only_the_secrets_and_only_once(open_store, server):
    store = open_store()
    add_secrets(store)
    store.incidents.save_update("opened", create_incident())
    streams = store.streams.list_all()
    store.links.sign_link("one", "clip")
    (store.settings.data_dir / "encryption-key").unlink()
    with pytest.raises(InputError) as error:
        open_store()
    lost_key_id = re.search(r"WATCHWORD_LOST_KEY_ID=(\w+)", str(error.value))[1]

    store = open_store(lost_key_id=lost_key_id)
    assert store.streams.list_all() == streams and store.incidents.get("one")
    assert parse_camera_url(store.streams.get_source_url(CAMERA.id)).source == f"rtsp://127.0.0.1:9/{LOST_URL}"
    assert store.links.is_valid("one", "clip", store.links.sign_link("one", "clip").partition("=")[2])
    [channel] = store.channels.list_all()
    assert (channel.url, channel.password, channel.labels, channel.enabled) == (LOST_URL, None, ["fall"], True)

    store.streams.update(CAMERA.id, lambda config: config, SOURCE)
    store.channels.update(CHANNEL.id, lambda _: CHANNEL)
    assert_secrets_are_encrypted(open_store(lost_key_id=lost_key_id), server)


@pytest.mark.parametrize("process_count", [1, 6])
def test_migration_leaves_no_clear_text(format_1, open_store, server, process_count):
    with ThreadPoolExecutor(process_count) as pool:
        stores = list(pool.map(open_store, ["first"] * process_count))
    for store in stores:
        assert_secrets_are_encrypted(store, server)
    server.kill()
    server.start()
    assert_secrets_are_encrypted(open_store(), server)


@pytest.mark.parametrize("method", [(redis.client.Pipeline, "multi"), (redis.Redis, "bgrewriteaof")])
def test_an_interrupted_migration_finishes_at_the_next_start(format_1, open_store, server, monkeypatch, method):
    original = getattr(*method)

    def interrupt(client):
        if not client.exists(keys.ENCRYPTION_KEY_INFO):
            return original(client)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*method, interrupt)
        open_store()
    assert CANARY in read_redis_files(server)
    assert_secrets_are_encrypted(open_store(), server)


def sign_with_key(key):
    """Return the signature of a link that expires in 2100."""
    return URLSafeSerializer(key, salt="clip/one", signer_kwargs={"digest_method": hashlib.sha256}).dumps(4102444800)


def test_the_stored_link_key_cannot_sign_a_link(open_store):
    store = open_store()
    signature = store.links.sign_link("one", "clip").partition("=")[2]
    assert open_store().links.is_valid("one", "clip", signature)
    assert not store.links.is_valid("one", "clip", sign_with_key(store.redis.get(keys.LINK_SIGNING_KEY)))


def test_migration_keeps_signed_links_until_the_token_changes(format_1, open_store, server):
    with server.create_client() as client:
        client.set(keys.LINK_SIGNING_KEY, LINK_KEY)
    signature = sign_with_key(LINK_KEY)
    links = open_store().links
    assert LINK_KEY not in read_redis_files(server)
    for fingerprint, is_valid in [("first", True), ("first", True), ("second", False), ("first", False)]:
        links.bind_to_token(fingerprint)
        assert links.is_valid("one", "clip", signature) == is_valid


def test_a_refused_rewrite_is_logged_and_retried(format_1, open_store, server, caplog):
    with server.create_client() as client:
        client.execute_command("ACL", "SETUSER", "default", "-bgrewriteaof")
        assert open_store().streams.get_source_url(CAMERA.id) == SOURCE
        assert "still holds secrets in clear text" in caplog.text
        client.execute_command("ACL", "SETUSER", "default", "+bgrewriteaof")
    assert_secrets_are_encrypted(open_store(), server)


@pytest.mark.parametrize("version", ["6.2.14", "5.0.7"])
def test_an_old_redis_is_rejected(store, monkeypatch, version):
    monkeypatch.setattr(store.redis, "info", lambda *_: {"redis_version": version})
    with pytest.raises(InputError, match=f"Redis {version} is too old: install Redis 7.0 or later, or Valkey"):
        store.initialize_format()


@pytest.mark.parametrize(
    "info",
    [{"redis_version": "10.0.1"}, {"redis_version": "7.2.4", "server_name": "valkey", "valkey_version": "9.0.0"}],
)
def test_a_later_redis_and_valkey_are_accepted(store, monkeypatch, info):
    monkeypatch.setattr(store.redis, "info", lambda *_: info)
    store.initialize_format()
    assert int(store.redis.get(keys.FORMAT)) == FORMAT_VERSION


def test_no_key_is_generated_in_a_data_directory_that_holds_no_other_data(open_store, server, format_1, tmp_path):
    media_url = str(tmp_path / "media")
    with pytest.raises(InputError, match="WATCHWORD_ENCRYPTION_KEY"):
        open_store(media_url=media_url)
    with server.create_client() as client:
        assert client.get(keys.FORMAT) == b"1"
    open_store(media_url=media_url, encryption_key=SHARED_KEY)
    replacement = open_store("second", media_url=media_url, encryption_key=SHARED_KEY)
    assert replacement.streams.get_source_url(CAMERA.id) == SOURCE
