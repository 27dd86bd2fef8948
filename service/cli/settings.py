"""Loads settings from a command's options and the environment, and exits if they are invalid."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ValidationError

from schemas.settings import Settings, StorageSettings
from service.cli.errors import exit_on_input_error, exit_with_error
lazy from schemas.storage.connection import connect_redis
lazy from schemas.storage.media_store import MediaStore


class LogSettings(Settings):
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"


def load_settings[S](settings_class: type[S], **options: object) -> S:
    """Load `settings_class` from the `options` that are not None, and its other fields from the environment."""
    try:
        return settings_class(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        messages = (
            f"WATCHWORD_{str(e['loc'][0]).upper()}: {e['msg']}" if e["loc"] else e["msg"] for e in error.errors()
        )
        exit_with_error("; ".join(messages))


def load_storage_settings(data_dir: Path | None = None, redis_url: str | None = None) -> StorageSettings:
    """Load the storage settings and validate their URLs. Errors omit the URL, since it may contain a password."""
    settings = load_settings(StorageSettings, data_dir=data_dir, redis_url=redis_url)
    with exit_on_input_error():
        try:
            connect_redis(settings)
        except ValueError:
            if not settings.redis_url:
                raise
            exit_with_error("--redis-url must be like redis://host:6379/0, rediss://... or unix:///path")
    try:
        MediaStore(settings, 0)
    except ValueError, ImportError:
        exit_with_error("WATCHWORD_MEDIA_URL must be a directory, or s3://bucket/prefix with s3fs installed")
    return settings


def configure_logging(role: str) -> None:
    """Apply the log level to our packages. Libraries stay at WARNING: below it, some log the URLs they are given."""
    level = load_settings(LogSettings).log_level.upper()
    logging.basicConfig(format=f"%(asctime)s {role:<7} %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for package in ("schemas", "service", "workers"):
        logging.getLogger(package).setLevel(level)
