"""Secrets that come from a setting, or else from a generated owner-only file."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from schemas.atomic_files import sync_directory
from schemas.errors import InputError


def load_secret(setting: SecretStr | None, path: Path, name: str) -> str:
    """Return `setting`, or else the content of `path`, which is created if missing. `name` appears in errors."""
    if setting is None and not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Unlike open_atomic, a hard link never replaces a file, so processes that start together agree on one secret.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
            os.link(file.name, path)
        sync_directory(path.parent)
    if secret := (path.read_text("utf-8-sig") if setting is None else setting.get_secret_value()).strip():
        return secret
    raise InputError(
        f"{path} is empty: delete it to get a new {name}" if setting is None else f"a {name} cannot be blank"
    )
