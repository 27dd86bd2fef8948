"""The base class of every pydantic model, and shared type aliases."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from schemas.limits import MAX_ENTRY_CHARS

UnitInterval = Annotated[float, Field(ge=0, le=1)]
Float32Array = NDArray[np.float32]
RgbImage = NDArray[np.uint8]
"""RGB, (height, width, 3)."""


def _require_words(phrase: str) -> str:
    if not any(character.isalnum() for character in phrase):
        raise ValueError(f"the entry {phrase!r} contains no words")
    return phrase


Phrase = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=MAX_ENTRY_CHARS), AfterValidator(_require_words)
]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")
