import os
import stat

import pytest

from schemas.atomic_files import open_atomic


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


def test_file_is_replaced_only_when_the_block_ends(path):
    with open_atomic(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("error_type", [OSError, KeyboardInterrupt])
def test_exception_keeps_the_old_file_and_deletes_the_temporary_one(path, error_type):
    with pytest.raises(error_type), open_atomic(path) as file:
        file.write(b"new")
        raise error_type
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("options", "expected_mode"), [({}, 0o600), ({"mode": 0o666}, 0o640)])
def test_mode_defaults_to_owner_only_and_respects_the_umask(path, options, expected_mode):
    previous_umask = os.umask(0o027)
    try:
        with open_atomic(path, **options):
            pass
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(path.stat().st_mode) == expected_mode


def test_temporary_file_is_created_in_the_given_directory(path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("temporary")
    with open_atomic(path, temporary_directory=directory):
        assert len(list(directory.iterdir())) == 1
        assert list(path.parent.iterdir()) == [path]
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("durable", [False, True])
def test_durable_write_syncs_the_file_and_then_its_directory(path, monkeypatch, durable):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.append(os.fstat(descriptor).st_ino))
    with open_atomic(path, durable=durable):
        pass
    assert synced_inodes == ([path.stat().st_ino, path.parent.stat().st_ino] if durable else [])
