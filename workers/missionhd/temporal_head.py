"""The temporal head (the paper's decision model): one causal transformer layer on top of a class's graph score.

The same functions run on torch tensors in training and on numpy arrays in inference; `xp` is the array module.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

HIDDEN_SIZE = 32
CONTEXT_LENGTH = 30
"""In frames, including the newest."""
MAX_LOG_ODDS = 4.0
LOG_ODDS_PER_COSINE = 200.0
ALERT_MARGIN = 0.011
"""These two approximate calibration's slope and the margin at which it alerts. The head learns a residual."""

type Array = Any


def get_parameter_shapes(dimensions: int) -> dict[str, tuple[int, ...]]:
    """Return each parameter's shape. The keys are array names in profiles, and initialization follows their order."""
    return {
        "frame": (dimensions, HIDDEN_SIZE),
        **dict.fromkeys(("margin", "bias"), (HIDDEN_SIZE,)),
        **dict.fromkeys(("query", "key", "value"), (HIDDEN_SIZE, HIDDEN_SIZE)),
        "age": (CONTEXT_LENGTH,),
        **dict.fromkeys(("up", "down"), (HIDDEN_SIZE, HIDDEN_SIZE)),
        "out": (HIDDEN_SIZE,),
    }


def embed_inputs(parameters: Mapping[str, Array], vectors: Array, margins: Array) -> Array:
    """Apply the input layer to H_input = φ(I) ⊕ H'_G: map (frames, dimensions) and (frames,) to (frames, hidden).

    φ and the layer are both linear, so they fold into one matrix, and H'_G folds into its bias.
    """
    return vectors @ parameters["frame"] + margins[..., None] * parameters["margin"] + parameters["bias"]


def predict_residual(xp: ModuleType, parameters: Mapping[str, Array], windows: Array, mask: Array) -> Array:
    """f_θ: predict the log-odds to add for the last frame of each window, as (windows,).

    `windows` is (windows, context, hidden), oldest first. `mask` is (windows, context), and false before the video.
    """
    normalized = _normalize_rms(windows)
    query = normalized[:, -1:] @ parameters["query"] @ parameters["key"].T
    logits = (normalized * query).sum(-1) / HIDDEN_SIZE**0.5 + parameters["age"]
    attention = xp.exp(logits.clip(-30, 30)) * mask
    attended = (attention[..., None] * normalized).sum(1) / attention.sum(1)[:, None]
    hidden = windows[:, -1] + attended @ parameters["value"]
    hidden = hidden + (_normalize_rms(hidden) @ parameters["up"]).clip(0, None) @ parameters["down"]
    return MAX_LOG_ODDS * xp.tanh(hidden @ parameters["out"] / MAX_LOG_ODDS)


def _normalize_rms(rows: Array) -> Array:
    return rows / ((rows**2).mean(-1)[..., None] + 1e-3) ** 0.5
