"""Local copies of the uploads that a watch worker is analysing."""

import threading
from contextlib import ExitStack
from queue import SimpleQueue

from schemas.storage import DiskFullError
from schemas.storage.leases import Lease
from schemas.storage.media_store import MediaStore
from schemas.storage.streams import get_upload_file_name
from workers.runtime.watch.commands import Fail, OpenFile, ShardCommand


class UploadFiles:
    def __init__(self, media: MediaStore, commands: SimpleQueue[ShardCommand]) -> None:
        self._media = media
        self._commands = commands
        self._copies: dict[Lease, ExitStack] = {}

    def fetch_file(self, lease: Lease) -> None:
        """Send `OpenFile` or `Fail` from a new thread, because a remote store can take minutes."""
        self._copies[lease] = copy = ExitStack()
        threading.Thread(target=self._download_file, args=(lease, copy), name="fetch", daemon=True).start()

    def close_file(self, lease: Lease) -> None:
        if copy := self._copies.pop(lease, None):
            copy.close()

    def _download_file(self, lease: Lease, copy: ExitStack) -> None:
        try:
            path = copy.enter_context(self._media.open_local_copy(get_upload_file_name(lease.stream_id)))
        except Exception as error:
            cause = str(error) if isinstance(error, DiskFullError) else type(error).__name__
            self._commands.put(Fail(lease, f"the file could not be fetched from the media store: {cause}"))
            return
        self._commands.put(OpenFile(lease, path))
        if lease not in self._copies:  # It was closed during the download.
            copy.close()
