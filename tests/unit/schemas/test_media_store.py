import os

from schemas.settings import StorageSettings
from schemas.storage.media_store import MediaStore


def test_a_durable_file_is_synced_with_its_new_directory(tmp_path, monkeypatch):
    media, synced_inodes = MediaStore(StorageSettings(data_dir=tmp_path), 0), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.append(os.fstat(descriptor).st_ino))
    media.put("uploads/one", b"video")
    path = media.directory / "uploads" / "one"
    assert synced_inodes == [synced.stat().st_ino for synced in (path, path.parent, media.directory)]
