"""Public-domain photographs for the demo camera and for model calibration. CREDITS.md names their authors."""

from importlib.resources import files
from typing import Literal

from schemas.base import RgbImage
from workers.images import decode_jpeg

type PhotoName = Literal["astronaut", "cat", "coffee", "photographer", "rocket"]


def load_photo(name: PhotoName) -> RgbImage:
    return decode_jpeg(files(__name__).joinpath(f"{name}.jpg").read_bytes())
