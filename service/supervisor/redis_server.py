"""The command line of the private Redis server that `serve` starts."""

import shutil
import sys
from pathlib import Path

from schemas.errors import InputError
from schemas.storage import get_private_socket_path


def get_log_path(data_dir: Path) -> Path:
    return data_dir.resolve() / "redis" / "redis.log"


def prepare_command(data_dir: Path) -> list[str]:
    """Create the server's directory and an empty log, and return the command that starts it."""
    log_path = get_log_path(data_dir)
    log_path.parent.mkdir(mode=0o700, exist_ok=True)
    log_path.write_text("")
    for path in log_path.parent.glob("temp-*"):  # An interrupted rewrite leaves a copy of the data, with old secrets.
        path.unlink()
    options = {
        "port": "0",
        "unixsocket": get_private_socket_path(data_dir),
        "unixsocketperm": "600",
        "dir": log_path.parent,
        "save": "",
        "appendonly": "yes",
        # With `everysec`, Redis may reply before it has written, and SIGKILL would lose acknowledged writes.
        "appendfsync": "always",
        "logfile": log_path,
        "loglevel": "warning",
    }
    return [_find_executable(), *[*(f"--{name}", str(value)) for name, value in options.items()]]


def _find_executable() -> str:
    tools_directory = Path(sys.prefix) / "tools" / "bin"  # Where ./run installs programs that are not system packages.
    for name in ("redis-server", "valkey-server"):
        if path := shutil.which(name) or shutil.which(name, path=tools_directory):
            return path
    raise InputError(
        "Redis is not installed. Install redis-server or valkey-server (with apt, dnf, brew or conda), "
        "or give --redis-url"
    )
