"""Finds a model's files: in a directory, in the download cache, or on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from schemas.errors import InputError

EXCLUDED_FILES = ["onnx/*", "*.onnx", "*.gguf", "*.h5", "*.msgpack", "*.bin", "*.pt", "*.pth"]
"""Pickles, and other frameworks' copies of the weights."""


def resolve_model_directory(name: str) -> Path:
    """Return the directory of the model `name`. The hub is contacted only if the model is not in the cache."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    try:
        try:
            return Path(snapshot_download(name, ignore_patterns=EXCLUDED_FILES, local_files_only=True))
        except LocalEntryNotFoundError:
            return Path(snapshot_download(name, ignore_patterns=EXCLUDED_FILES))
    except (HfHubHTTPError, OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"the model {name!r} is not a directory, and could not be downloaded: {cause}") from None
