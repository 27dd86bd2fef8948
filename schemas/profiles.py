"""A profile: all learned parameters in one portable safetensors file, without pickle."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError
from safetensors import SafetensorError

from schemas.base import Model
from schemas.definitions import Definitions, Lists
from schemas.errors import InputError
from schemas.graphs import Graph
from schemas.limits import MAX_PROFILE_BYTES
from schemas.refinement_steps import RefinementStep
from schemas.reviews import ReviewFit

MANIFEST_KEY = "manifest"
ORIGINS = "origins"
"""The prefix of the arrays whose names are digests of the stored graphs that the profile overrides."""


class CameraLists(Model):
    id: str
    name: str
    definitions: Lists | Definitions


class Manifest(Model):
    format: Literal[1, 2] = Field(default=1, description="Format 2 adds conditions, and the last three fields.")
    encoder: str
    definitions: Lists | Definitions | None = Field(default=None, description="Format 1 has no conditions.")
    graphs: list[Graph] = []
    cameras: list[CameraLists] = Field(
        default=[], exclude_if=operator.not_, description="The cameras that have their own definitions."
    )
    steps: list[RefinementStep] = Field(
        default=[], exclude_if=operator.not_, description="Each change that refinement made to a graph, oldest first."
    )
    review_fits: list[ReviewFit] = Field(
        default=[], exclude_if=operator.not_, description="The fitted scale and offset of each VLM's evidence."
    )


@dataclass(frozen=True)
class Profile:
    manifest: Manifest
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """Keys are `refinement/...` for MissionHD's parameters, and `memory/...` for embeddings of normal footage."""

    def get_arrays(self, group: str) -> dict[str, np.ndarray]:
        """Return the arrays named `group/...`, keyed by the rest of the name."""
        prefix = f"{group}/"
        return {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}

    def replace_review_fits(self, fits: Iterable[ReviewFit]) -> Profile:
        """Return a copy in which `fits` replace the fits of the same VLMs."""
        by_model = {fit.model: fit for fit in (*self.manifest.review_fits, *fits)}
        return Profile(self.manifest.model_copy(update={"review_fits": list(by_model.values())}), self.arrays)

    def require_encoder(self, encoder: str) -> None:
        has_learned_arrays = len(self.arrays) > len(self.get_arrays(ORIGINS))
        if has_learned_arrays and encoder != self.manifest.encoder:
            raise InputError(
                f"the profile was learned with the encoder {self.manifest.encoder}, but {encoder} is in use: "
                "learn it again, or change --encoder"
            )

    def to_bytes(self) -> bytes:
        has_conditions = isinstance(self.manifest.definitions, Definitions)
        file_format = (
            2 if has_conditions or self.manifest.cameras or self.manifest.steps or self.manifest.review_fits else 1
        )
        manifest_json = self.manifest.model_copy(update={"format": file_format}).model_dump_json()
        manifest = np.frombuffer(manifest_json.encode(), np.uint8)
        arrays = {key: np.ascontiguousarray(array) for key, array in self.arrays.items()}
        return safetensors.numpy.save({MANIFEST_KEY: manifest, **arrays})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(data)
            manifest = Manifest.model_validate_json(arrays.pop(MANIFEST_KEY).tobytes())
        except SafetensorError, KeyError:
            raise InputError("this is not a Watchword profile, or it is incomplete") from None
        except ValidationError as error:
            detail = error.errors()[0]
            path = ".".join(map(str, detail["loc"]))
            raise InputError(f"the profile is damaged or from a newer Watchword: {path}: {detail['msg']}") from None
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError("the profile is damaged: an array contains NaN or infinity")
        return cls(manifest, arrays)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if path.stat().st_size > MAX_PROFILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_PROFILE_BYTES // 2**20} MiB for a profile")
        return cls.from_bytes(path.read_bytes())
