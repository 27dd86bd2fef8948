"""Caches scan results, so that an interrupted scan resumes where it stopped."""

from io import BytesIO
from pathlib import Path

from pydantic import ValidationError

from schemas.base import Model
from schemas.errors import InputError
from workers.inference.protocols import VisionModels, Vlm
from workers.pipeline.file_cache import FileCache
from workers.pipeline.file_scanner import FileScanOutput
from workers.video.clips.frame_extractor import get_file_identity

MAX_AGE_S = 30 * 86_400


class StoredScan(Model):
    scan: FileScanOutput
    vlm_fingerprint: str | None
    """None if no verdict contributed. It is not part of the key, since computing it can download the model."""
    verification_fingerprints: dict[str, str]
    """Those of `scan.verification_models`, which are not part of the key for the same reason."""


class ScanResultCache(FileCache):
    """A result is reused only for the same unchanged file, `context`, code and models."""

    def __init__(self, cache_dir: Path, context: bytes, vlm: Vlm, models: VisionModels) -> None:
        super().__init__(cache_dir / "scans-1", context, ("schemas", "workers", __name__), max_age_s=MAX_AGE_S)
        self._vlm = vlm
        self._models = models

    def locate_entry(self, video: Path) -> Path | None:
        """Call this before scanning `video`, so that a file that grows meanwhile is scanned again next time."""
        return None if (identity := get_file_identity(video)) is None else self.get_entry_path(identity)

    def load_scan(self, path: Path) -> FileScanOutput | None:
        try:
            stored = StoredScan.model_validate_json(path.read_bytes())
            return stored.scan if stored == self._add_fingerprints(stored.scan) else None
        except FileNotFoundError, ValidationError, InputError:
            return None

    def save_scan(self, path: Path, scan: FileScanOutput) -> None:
        try:
            self.write_entry(path, BytesIO(self._add_fingerprints(scan).model_dump_json().encode()))
        except OSError as error:
            raise InputError(f"{path} could not be written: {error.strerror}") from None

    def _add_fingerprints(self, scan: FileScanOutput) -> StoredScan:
        """Raises InputError if a model that `scan` used cannot be downloaded."""
        return StoredScan(
            scan=scan,
            vlm_fingerprint=self._vlm.fingerprint if scan.is_reviewed else None,
            verification_fingerprints={
                name: getattr(self._models, name).fingerprint for name in scan.verification_models
            },
        )
