"""A directory of cache entries, with keys, eviction and atomic writes."""

import hashlib
import math
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from schemas.atomic_files import open_atomic


class FileCache:
    """One run's view of `directory`. Each key covers `context` and the files of the modules in `source_modules`.

    Entries are evicted oldest first, except those that this run has looked up. Otherwise, a run that exceeds
    `max_bytes` would evict each entry just before it is needed.
    """

    def __init__(
        self,
        directory: Path,
        context: bytes,
        source_modules: Iterable[str],
        max_bytes: float = math.inf,
        max_age_s: float = math.inf,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._directory = directory
        self._key_prefix = hashlib.sha256(context).digest() + hash_modules(source_modules)
        self._max_bytes = max_bytes
        stats = {}
        for path in directory.iterdir():
            with suppress(FileNotFoundError):  # Another process may be evicting too.
                if (stat := path.stat()).st_mtime < time.time() - max_age_s:
                    path.unlink()
                else:
                    stats[path] = stat
        self._evictable = {path: stats[path].st_size for path in sorted(stats, key=lambda path: -stats[path].st_mtime)}
        self._total_bytes = sum(self._evictable.values())

    def get_entry_path(self, key: str) -> Path:
        """Return the path of the entry, which may not exist, and protect it from eviction."""
        path = self._directory / hashlib.sha256(self._key_prefix + key.encode()).hexdigest()
        self._evictable.pop(path, None)
        return path

    def reserve_bytes(self, size: int) -> bool:
        """Evict entries until `size` more bytes fit, and return whether they do."""
        while self._evictable and self._total_bytes + size > self._max_bytes:
            oldest_path, freed_bytes = self._evictable.popitem()
            oldest_path.unlink(missing_ok=True)
            self._total_bytes -= freed_bytes
        if fits := self._total_bytes + size <= self._max_bytes:
            self._total_bytes += size
        return fits

    def delete_entry(self, path: Path) -> None:
        self._total_bytes -= path.stat().st_size
        path.unlink()

    @staticmethod
    def write_entry(path: Path, source: IO[bytes]) -> None:
        source.seek(0)
        with open_atomic(path) as file:
            shutil.copyfileobj(source, file)


def hash_modules(names: Iterable[str]) -> bytes:
    """Hash each module's source, or all the files of a package, without importing it."""
    digest = hashlib.sha256()
    for name in names:
        if (spec := find_spec(name)) is None or spec.origin is None:
            raise ModuleNotFoundError(f"cannot hash module {name!r}: it has no source file")
        origin = Path(spec.origin)
        for path in sorted(origin.parent.rglob("*")) if spec.submodule_search_locations else [origin]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
    return digest.digest()
