"""8-bit linear layers for x86 CPUs, accurate enough for transformers with outlier activations.

Plain dynamic quantisation has one scale per tensor, so SigLIP's few very large tokens round the rest to zero. Here each
token has its own scale, and each input channel is first balanced against its weights (SmoothQuant, Xiao et al., 2023).
A token's result never depends on the other tokens in its batch.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

MAX_ACTIVATION = 127
MAX_WEIGHT = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
"""Without VNNI, the CPU sums pairs of 8-bit products in 16 bits, which full 8-bit weights would overflow."""


class Int8Linear(nn.Module):
    """Replaces `linear`. Channels are balanced on `example`, a typical input of shape (..., in_features)."""

    def __init__(self, linear: nn.Linear, example: Tensor) -> None:
        super().__init__()
        tokens, weight = example.flatten(0, -2).float(), linear.weight.float()
        channel_rms = (tokens / _compute_max_abs(tokens)).square().mean(0).sqrt() + 1e-4
        smoothing = (channel_rms.clamp(min=channel_rms.median()) / weight.abs().amax(0).clamp(min=1e-4)).sqrt()
        self.input_scales = (1 / smoothing).to(example.dtype)
        weight = weight / self.input_scales
        self.scales = _compute_max_abs(weight)[:, 0] / MAX_WEIGHT
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round_().to(torch.int8), None)
        self.offset = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x * self.input_scales).flatten(0, -2)
        token_scales = _compute_max_abs(tokens).div_(MAX_ACTIVATION - 0.5)  # The 0.5 allows for bfloat16 rounding.
        unsigned = tokens.div_(token_scales).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, self.packed, self.scales, self.zero_points, None, 1.0, 0, x.dtype, "none", [], ""
        )
        y = y.mul_(token_scales) if self.offset is None else torch.addcmul(self.offset, y, token_scales, out=y)
        return y.unflatten(0, x.shape[:-1])


def quantise_model(model: nn.Module, run_example: Callable[[], object]) -> None:
    """Replace, in place, each linear layer of `model`'s repeated blocks that `run_example` reaches."""
    replacements: dict[str, Int8Linear] = {}

    def build_replacement(name: str, linear: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        replacements[name] = Int8Linear(linear, inputs[0])

    hooks = [
        layer.register_forward_pre_hook(partial(build_replacement, name))
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) and any(part.isdigit() for part in name.split("."))
    ]
    with torch.no_grad():
        run_example()
    for hook in hooks:
        hook.remove()
    for name, layer in replacements.items():
        model.set_submodule(name, layer)


def _compute_max_abs(x: Tensor) -> Tensor:
    return x.abs().amax(-1, keepdim=True).clamp_(min=1e-6)
