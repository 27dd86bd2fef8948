"""The real service with its data directory on a small tmpfs, which can be filled and outlives a restart."""

import errno
import json
import shutil
import subprocess
import tempfile
import zlib
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from schemas.settings import StorageSettings
from schemas.storage import Store
from schemas.storage.spool import HEADER
from tests.support.service import Service

NO_TMPFS_REASON = "a tmpfs cannot be mounted here: it needs Linux with user namespaces"


def _build_mount_command(directory, size_mb):
    script = f'mount -t tmpfs -o size={size_mb}m tmpfs "$0" && echo mounted && exec cat'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]


@cache
def can_mount_tmpfs():
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        return False
    with tempfile.TemporaryDirectory() as directory:
        return subprocess.run(_build_mount_command(directory, 1), input=b"", capture_output=True).returncode == 0


def read_spooled_ids(data_dir):
    """Return the ids of the incidents in all spool files, including those that running workers have locked."""
    incident_ids = set()
    for path in (data_dir / "spool").iterdir():
        with path.open("rb") as file, suppress(zlib.error):  # It is empty, or is being rewritten.
            contents = json.loads(zlib.decompress(file.read(HEADER.unpack(file.read(HEADER.size))[2])))
            incident_ids |= {entry["incident"]["id"] for entry in contents["incidents"]}
    return incident_ids


class SmallDiskService(Service):
    """Its processes run in the mount namespace of `holder_pid`. `data_dir` is the tmpfs as the test sees it."""

    def __init__(self, directory, mount_point, holder_pid):
        launcher = ["nsenter", f"--target={holder_pid}", "--user", "--mount", "--preserve-credentials"]
        super().__init__(directory, launcher=launcher, data_dir=mount_point)
        self.data_dir = Path(f"/proc/{holder_pid}/root{mount_point}")

    @property
    def store(self):
        return Store(StorageSettings(data_dir=self.data_dir, redis_url=f"unix://{self.data_dir}/redis.sock"))

    def fill_disk(self, free_bytes=0):
        with (self.data_dir / "filler").open("ab", buffering=0) as file:
            try:
                while shutil.disk_usage(self.data_dir).free > free_bytes:
                    file.write(bytes(2**20))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def free_disk(self):
        (self.data_dir / "filler").unlink()


@contextmanager
def run_on_small_disk(directory, size_mb):
    # pytest's temporary paths are too long for a Unix socket.
    with (
        tempfile.TemporaryDirectory(prefix="watchword-disk-") as mount_point,
        subprocess.Popen(
            _build_mount_command(mount_point, size_mb), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder,
    ):
        assert holder.stdout.readline() == b"mounted\n"
        with SmallDiskService(directory, mount_point, holder.pid) as service:
            yield service
