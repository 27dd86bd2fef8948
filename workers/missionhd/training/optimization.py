"""Trains the edit hypervector (Eq. 2) and the temporal head on video-level labels (Eq. 3)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from schemas.base import Float32Array
from workers.missionhd import temporal_head
from workers.missionhd.cue_activation import CUE_TEMPERATURE
from workers.missionhd.decoding import compute_probe_factors, count_downstream_paths
from workers.missionhd.encoding import D, HypervectorGraph
from workers.missionhd.temporal_head import CONTEXT_LENGTH, LOG_ODDS_PER_COSINE
from workers.missionhd.training.dataset import TrainingDataset

LATENT_SIZE = 32
SMOOTHNESS_WEIGHT = 0.1
EDIT_STEPS = 60
EDIT_LEARNING_RATE = 0.05
EDIT_PENALTY = 0.5
"""The L2 penalty on edge changes. It is divided by the clip count, so that a few clips change the graph little."""
PATH_GAIN = 1.5
"""The log-odds that an unedited path gives for one standard deviation of its cue's margin."""
HEAD_STEPS = 80
HEAD_BATCH_SIZE = 64
HEAD_LEARNING_RATE = 0.01
HEAD_PENALTY = 0.02
FRAME_NOISE = 1.0
"""Noise on the training frames, in their standard deviations, so that the head cannot memorize clips."""


def compute_cross_entropy(log_odds: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """L_CE: sum the loss over (..., frames) `log_odds`, with (frames,) `labels` and `weights`."""
    return binary_cross_entropy_with_logits(log_odds, labels.expand_as(log_odds), weights, reduction="sum")


def compute_task_loss(cross_entropy: Tensor, previous_log_odds: Tensor, log_odds: Tensor) -> Tensor:
    """Eq. 3: L_task = L_CE + λ L_smooth, from the (frames,) log-odds of frames and of their predecessors."""
    return cross_entropy + SMOOTHNESS_WEIGHT * (log_odds.sigmoid() - previous_log_odds.sigmoid()).square().mean()


class StructuralEdit(torch.nn.Module):
    def __init__(self, graph: HypervectorGraph, seed: int) -> None:
        super().__init__()
        z = torch.randn(LATENT_SIZE, generator=torch.Generator().manual_seed(seed))
        self.P = torch.nn.Parameter(torch.zeros(D, LATENT_SIZE))
        self.z = torch.nn.Parameter(z / z.norm())
        sources, targets = compute_probe_factors(graph.nodes)[0]
        self.sources = torch.nn.Buffer(torch.tensor(sources))
        self.targets = torch.nn.Buffer(torch.tensor(targets))
        self.path_counts = torch.nn.Buffer(torch.tensor(count_downstream_paths(graph.edges[1:], len(targets))))

    def compute_edit_hypervector(self) -> Tensor:
        """Eq. 2: H_E = P z, of shape (D,), from P, (D, d), and z, (d,)."""
        return self.P @ self.z

    def forward(self) -> Tensor:
        """Compute δ(FB, H_E) for the candidate edges from the cues, as (cues, targets) changes of edge score."""
        return self.sources @ (self.targets * self.compute_edit_hypervector()).T / D / self.path_counts


def train_edit(
    graph: HypervectorGraph, active: np.ndarray, margins: Float32Array, dataset: TrainingDataset, seed: int, device: str
) -> Float32Array:
    """Train H_E, (D,). `margins` is (frames, cues); `active` marks the (cues, targets) edges that a frame activates.

    The loss covers the class's score and each path separately. Without the second term, a cue that never activates
    in training would have no gradient, and would stay in the graph to cause false alerts later.
    """
    edit = StructuralEdit(graph, seed).to(device)
    cue_margins, edges, mask = (torch.as_tensor(array, device=device) for array in (margins, graph.edges[0], active))
    previous_indices = torch.as_tensor(np.arange(len(margins)) - (dataset.index_in_clip > 0), device=device)
    # Probes are nearly orthogonal, so at this rate each edge moves by its own gradient, whatever the graph's size.
    rate = EDIT_LEARNING_RATE * D * len(edges) / float(edit.targets.square().mean() / edit.path_counts.square().mean())
    parameter_groups: list[dict] = [{"params": edit.P, "lr": rate}, {"params": edit.z}]
    optimizer = torch.optim.SGD(parameter_groups, lr=EDIT_LEARNING_RATE, momentum=0.8)
    for step in range(EDIT_STEPS):
        edge_changes = edit()
        cue_weights = ((edges + edge_changes) * mask).sum(1)
        scores = _compute_class_scores(cue_margins, cue_weights)
        targets = dataset.compute_targets(scores.detach().cpu().numpy(), step / EDIT_STEPS)
        labels, frame_weights = (torch.as_tensor(array, device=device) for array in targets)
        log_odds = LOG_ODDS_PER_COSINE * (scores - frame_weights @ scores)
        path_log_odds = PATH_GAIN * cue_weights[:, None] * _standardize_margins(cue_margins, frame_weights).T
        class_loss = compute_cross_entropy(log_odds, labels, frame_weights)
        path_loss = compute_cross_entropy(path_log_odds, labels, frame_weights)
        loss = compute_task_loss((class_loss + path_loss) / len(edges), log_odds[previous_indices], log_odds)
        _step_optimizer(optimizer, loss + EDIT_PENALTY / len(dataset.clips) * edge_changes.square().sum() / len(edges))
    return edit.compute_edit_hypervector().detach().cpu().numpy()


def train_head(scores: Float32Array, dataset: TrainingDataset, seed: int, device: str) -> dict[str, Float32Array]:
    """Train the temporal head on the graph's (frames,) `scores`, and return its parameters."""
    rng, noise_generator = np.random.default_rng(seed), torch.Generator(device).manual_seed(seed)
    # False alerts must fall below ALERT_MARGIN, but a few low-scoring clips must not raise a whole scene's score.
    margin_offset = min(float(dataset.compute_targets(scores, 0)[1] @ scores), temporal_head.ALERT_MARGIN)
    mean = dataset.vectors.mean(axis=0)
    std = max(float((dataset.vectors - mean).std()), 1e-3)
    frames = torch.as_tensor((dataset.vectors - mean) / std, device=device)
    margins = torch.as_tensor(LOG_ODDS_PER_COSINE * (scores - margin_offset), device=device)
    parameters = _initialize_head(len(mean), rng, device)
    optimizer = torch.optim.AdamW(parameters.values(), HEAD_LEARNING_RATE, weight_decay=0.1)
    for step in range(HEAD_STEPS):
        labels, frame_weights = dataset.compute_targets(scores, step / HEAD_STEPS)
        batch = rng.choice(len(scores), HEAD_BATCH_SIZE, p=frame_weights / frame_weights.sum(dtype=float))
        ends = np.concatenate([batch - (dataset.index_in_clip[batch] > 0), batch])
        indices, windows, mask = (torch.as_tensor(array, device=device) for array in _build_windows(dataset, ends))
        noise = FRAME_NOISE * torch.randn(len(indices), len(mean), generator=noise_generator, device=device)
        tokens = temporal_head.embed_inputs(parameters, (frames[indices] + noise) / len(mean) ** 0.5, margins[indices])
        residuals = temporal_head.predict_residual(torch, parameters, tokens[windows], mask)
        previous_log_odds, log_odds = (margins[indices][windows[:, -1]] + residuals).chunk(2)
        cross_entropy = binary_cross_entropy_with_logits(log_odds, torch.as_tensor(labels[batch], device=device))
        loss = compute_task_loss(cross_entropy, previous_log_odds, log_odds)
        _step_optimizer(optimizer, loss + HEAD_PENALTY * residuals.square().mean())
    # Fold the centring and scaling of the inputs into the input layer, so that inference takes raw inputs.
    head = {name: tensor.detach().cpu().numpy() for name, tensor in parameters.items()}
    frame, margin = head["frame"] / (std * len(mean) ** 0.5), head["margin"] * LOG_ODDS_PER_COSINE
    return head | {"frame": frame, "margin": margin, "bias": head["bias"] - mean @ frame - margin_offset * margin}


def _compute_class_scores(margins: Tensor, cue_weights: Tensor) -> Tensor:
    """Compute `GraphScorer.compute_margins` differentiably: map (frames, cues) and (cues,) to (frames,)."""
    cue_weights = cue_weights.clamp(min=0.02)
    return CUE_TEMPERATURE * (margins / CUE_TEMPERATURE + (cue_weights / cue_weights.sum()).log()).logsumexp(1)


def _standardize_margins(margins: Tensor, frame_weights: Tensor) -> Tensor:
    centred = margins - frame_weights @ margins
    return centred / (frame_weights @ centred.square()).sqrt().clamp(min=1e-3)


def _build_windows(dataset: TrainingDataset, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the windows' unique frame indices, each window as (ends, context) indices into those, and its mask."""
    lags = np.arange(CONTEXT_LENGTH)[::-1]
    mask = lags <= dataset.index_in_clip[ends, None]
    frame_indices, windows = np.unique(ends[:, None] - lags * mask, return_inverse=True)
    return frame_indices, windows, mask


def _initialize_head(dimensions: int, rng: np.random.Generator, device: str) -> dict[str, Tensor]:
    """Create parameters that give a residual of 0 and attend to the last few frames."""
    arrays = {name: rng.normal(0, 0.1, shape) for name, shape in temporal_head.get_parameter_shapes(dimensions).items()}
    arrays |= {"out": np.zeros(temporal_head.HIDDEN_SIZE), "age": np.arange(1 - CONTEXT_LENGTH, 1) / 3}
    return {name: torch.tensor(array).float().to(device).requires_grad_() for name, array in arrays.items()}


def _step_optimizer(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
