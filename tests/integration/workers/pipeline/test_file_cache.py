import os
from io import BytesIO

import pytest

from workers.pipeline.file_cache import FileCache, hash_modules


def test_expired_entries_are_deleted(tmp_path):
    cache = FileCache(tmp_path, b"", [])
    expired, recent = cache.get_entry_path("expired"), cache.get_entry_path("recent")
    for path in (expired, recent):
        cache.write_entry(path, BytesIO(b"data"))
    os.utime(expired, (0, 0))
    FileCache(tmp_path, b"", [], max_age_s=3600)
    assert list(tmp_path.iterdir()) == [recent]


def test_hash_covers_the_nested_files_of_a_package(tmp_path, monkeypatch):
    source = tmp_path / "hashed_package" / "nested" / "module.py"
    source.parent.mkdir(parents=True)
    (tmp_path / "hashed_package" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    source.write_text("VALUE = 1")
    original_hash = hash_modules(["hashed_package"])
    source.write_text("VALUE = 2")
    assert hash_modules(["hashed_package"]) != original_hash


@pytest.mark.parametrize("name", ["workers.missing_module", "empty_directory"])
def test_hash_of_a_module_without_source_raises(tmp_path, monkeypatch, name):
    (tmp_path / "empty_directory").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match=name):
        hash_modules([name])
