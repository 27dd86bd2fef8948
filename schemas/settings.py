"""Settings that more than one process needs. Each field is also a WATCHWORD_* environment variable."""

from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from platformdirs import user_cache_path, user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from tzlocal import get_localzone_name

from schemas.base import UnitInterval

ReviewMode = Literal["off", "auto", "all"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WATCHWORD_", env_ignore_empty=True, hide_input_in_errors=True)


class ModelSettings(Settings):
    encoder: str = Field(default="timm/ViT-B-16-SigLIP2", description="An open_clip model id or directory.")
    detector: str = Field(default="facebook/detr-resnet-50", description="A transformers detector id or directory.")
    video_encoder: str = Field(default="microsoft/xclip-base-patch32", description="An X-CLIP model id or directory.")
    sentence_encoder: str = Field(
        default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        description="Matches phrases to the graph library: a transformers model id or directory, with mean pooling.",
    )
    vlm_model: str | None = Field(default=None, description="A transformers VLM id or directory, or a served name.")
    vlm_url: str | None = Field(default=None, description="An OpenAI-compatible server, such as http://vllm:8000/v1.")
    vlm_api_key: SecretStr | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    compile_encoder: bool | None = Field(default=None, description="On CUDA. Default: only in an inference process.")
    threads: int | None = Field(default=None, ge=1, description="CPU threads per model. Default: all cores.")
    cache_dir: Path = Field(default=user_cache_path("watchword"), description="Caches embeddings and generated graphs.")


class TimezoneSettings(Settings):
    timezone: ZoneInfo = Field(
        default_factory=lambda: ZoneInfo(get_localzone_name() or "UTC"),
        description="The IANA time zone of entries' hours. Default: the system's.",
    )


class DetectionSettings(Settings):
    review: ReviewMode = "auto"
    sensitivity: UnitInterval = 0.5


class StorageSettings(Settings):
    data_dir: Path = user_data_path("watchword")
    redis_url: SecretStr | None = Field(default=None, description="Default: the private Redis in `data_dir`.")
    media_url: SecretStr | None = Field(default=None, description="s3://bucket/prefix. Default: `data_dir`.")
    encryption_key: SecretStr | None = Field(
        default=None, description="Encrypts camera and channel secrets. Default: generated, in `data_dir`."
    )
    lost_key_id: str | None = Field(default=None, description="The id of a lost key, whose secrets are discarded.")


class RetentionSettings(Settings):
    incident_days: float = Field(default=90, gt=0, le=36_500, description="Max age, except with `keep` or feedback.")
    evidence_days: float = Field(default=30, gt=0, le=36_500, description="Max age of snapshots and clips.")
    evidence_gb: float = Field(default=20, gt=0, description="Max size of snapshots and clips; oldest deleted first.")
    upload_days: float = Field(default=7, gt=0, le=36_500, description="Max age of analysed uploads' files.")
    upload_gb: float = Field(default=100, gt=0, description="Max size of uploads; oldest analysed deleted first.")
    score_days: float = Field(default=30, gt=0, le=36_500, description="Max age of cameras' scores.")
    score_gb: float = Field(default=5, gt=0, description="Max size of cameras' scores; oldest deleted first.")
    embedding_days: float = Field(default=1, gt=0, le=36_500, description="Max age of cameras' embeddings.")
    embedding_gb: float = Field(default=10, gt=0, description="Max size of cameras' embeddings; oldest deleted first.")
    reserve_mb: float = Field(
        default=1024, ge=0, description="Disk space reserved for alerts, capped at a quarter of the disk."
    )


class GatewaySettings(TimezoneSettings):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    token: SecretStr | None = Field(default=None, description="Admin token. Default: generated, in `data_dir`.")
    read_token: SecretStr | None = Field(default=None, description="Read-only token. Default: as for `token`.")
    public_url: str | None = Field(
        default=None, pattern=r"^https?://[^/\s@]+(/\S*)?$", description="The base URL of links sent to users."
    )
    allowed_hosts: str = Field(
        default="", description="Additional accepted Host names, comma-separated. `*.example.org` is a wildcard."
    )
    review: ReviewMode = Field(default="auto", description="With `off`, readiness needs no review worker.")

    @field_validator("public_url")
    @classmethod
    def _strip_trailing_slash(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")


class WorkerSettings(Settings):
    capacity: int | None = Field(
        default=None, ge=1, description="A watch worker's weight in camera assignment. Default: its measured speed."
    )
    decoders: int | None = Field(default=None, ge=1, le=256, description="Decoder processes per watch worker.")
    watch_workers: int | None = Field(default=None, ge=1, le=64, description="Watch workers that `serve` runs.")
    inference_socket: Path | None = Field(default=None, description="The Unix socket of a shared inference process.")
    review_nice: int = Field(default=19, ge=0, le=19, description="The niceness increment of review workers.")
