"""File storage for uploads, evidence, history and profiles, in the data directory or an S3-compatible store."""

import errno
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec

from schemas.atomic_files import open_atomic, sync_directory
from schemas.settings import StorageSettings
from schemas.storage.errors import DiskFullError, UnavailableError
from schemas.streams import generate_id

RETRY_AFTER_S = 10.0
TEMPORARY_DIRECTORY = "partial"
"""The directory of incomplete writes and local copies. Retention deletes what a killed process leaves in it."""


class MediaStore:
    """File names are relative paths that the service generates, never user input. Writes are atomic."""

    def __init__(self, settings: StorageSettings, reserve_bytes: int) -> None:
        self.directory = settings.data_dir.resolve() / "media"
        self.reserve_bytes = reserve_bytes
        self.failure: str | None = None
        """Why the last call to a remote store failed; None if it succeeded."""
        self._retry_at = 0.0
        self.fs: Any = fsspec.filesystem("file")
        self.root = str(self.directory)
        if settings.media_url:
            self.fs, self.root = fsspec.url_to_fs(settings.media_url.get_secret_value(), use_listings_cache=False)
        self.is_local = "file" in self.fs.protocol
        if self.is_local:
            self.directory = Path(self.root)

    def get_path(self, name: str) -> str:
        """Return the path of `name` in the fsspec file system `fs`."""
        return f"{self.root}/{name}"

    def get_available_bytes(self) -> int:
        """Return the free disk space minus the reserve."""
        return shutil.disk_usage(self._find_existing_directory()).free - self.get_reserve_bytes()

    def get_reserve_bytes(self) -> int:
        return min(self.reserve_bytes, shutil.disk_usage(self._find_existing_directory()).total // 4)

    def require_space(self, size_bytes: int) -> None:
        if size_bytes > self.get_available_bytes():
            raise DiskFullError

    @contextmanager
    def open_writer(self, name: str, durable: bool = True) -> Iterator[IO[bytes]]:
        """Open a file that is stored as `name` if the block succeeds. The caller must call `require_space`."""
        temporary_path = self._prepare_temporary_path()
        path = self.directory / name if self.is_local else temporary_path
        durable = durable and self.is_local
        try:
            with open_atomic(path, durable=durable, temporary_directory=temporary_path.parent) as file:
                yield file
                path.parent.mkdir(parents=True, exist_ok=True)
            if durable:
                sync_directory(path.parent.parent)  # `path.parent` may be new.
            if not self.is_local:
                self._call_backend("put_file", str(path), self.get_path(name), chunksize=8 * 2**20, max_concurrency=2)
        except OSError as error:
            raise DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else error from None
        finally:
            temporary_path.unlink(missing_ok=True)

    def put(self, name: str, data: bytes, durable: bool = True) -> None:
        """Store a file. Raise DiskFullError if it would use the reserved space."""
        self.require_space(len(data))
        with self.open_writer(name, durable) as file:
            file.write(data)

    def get(self, name: str) -> bytes | None:
        try:
            return bytes(self._call_backend("cat_file", self.get_path(name)))
        except FileNotFoundError:
            return None

    def has_file(self, name: str) -> bool:
        return bool(self._call_backend("exists", self.get_path(name)))

    def list_names(self, directory: str) -> list[str]:
        """Return the base names of the direct children of `directory`."""
        return [name.rpartition("/")[2] for name in self.list_entries(directory)]

    def list_entries(self, directory: str) -> dict[str, dict[str, Any]]:
        """Return the fsspec metadata of the direct children of `directory`, by name relative to the store's root."""
        try:
            entries = self._call_backend("ls", self.get_path(directory), detail=True)
        except FileNotFoundError:
            return {}
        return {f"{directory}/{entry['name'].rsplit('/', 1)[-1]}": entry for entry in entries}

    def delete_path(self, name: str) -> None:
        """Delete a file, or a directory recursively."""
        with suppress(FileNotFoundError):
            self._call_backend("rm", self.get_path(name), recursive=True)

    @contextmanager
    def open_local_copy(self, name: str) -> Iterator[Path]:
        """Yield a local path that a decoder can open and seek in. It is valid until the block ends."""
        if self.is_local:
            yield self.directory / name
            return
        self.require_space(self._call_backend("size", self.get_path(name)))
        copy_path = self._prepare_temporary_path()
        try:
            self._call_backend("get_file", self.get_path(name), str(copy_path))
            yield copy_path
        finally:
            copy_path.unlink(missing_ok=True)

    def _call_backend(self, method: str, *arguments: object, **options: object) -> Any:
        """Call an `fs` method. After a remote failure, fail fast for RETRY_AFTER_S, since a call can take a minute."""
        if self.failure and time.monotonic() < self._retry_at:
            raise UnavailableError(self.failure)
        try:
            result = getattr(self.fs, method)(*arguments, **options)
        except Exception as error:  # Exception types vary by back end, and their text can contain the store's URL.
            if self.is_local or (isinstance(error, FileNotFoundError) and method != "put_file"):
                self.failure = None
                raise
            self.failure = f"the media store cannot be used ({type(error).__name__})"
            self._retry_at = time.monotonic() + RETRY_AFTER_S
            raise UnavailableError(self.failure) from None
        self.failure = None
        return result

    def _find_existing_directory(self) -> Path:
        return next(path for path in (self.directory, *self.directory.parents) if path.exists())

    def _prepare_temporary_path(self) -> Path:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.directory / TEMPORARY_DIRECTORY).mkdir(exist_ok=True)
        return self.directory / TEMPORARY_DIRECTORY / generate_id()
