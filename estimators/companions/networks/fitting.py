"""The shared training loop. Each step has its own random seed, so a resumed run equals an uninterrupted one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from camtuner.core.archives import Arrays
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.progress import ProgressCallback

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_BFLOAT16 = DEVICE == "cpu" and torch.cpu._is_avx512_bf16_supported()
WARM_UP_FRACTION = 0.05
"""Fraction of the steps over which the learning rate rises linearly."""
MAX_GRADIENT_NORM = 10.0


@dataclass(frozen=True)
class Validation:
    """Periodic validation during training: the best-scoring weights are kept, and training may stop early."""

    compute_score: Callable[[], float]
    """Returns the validation score of the current weights. Higher is better."""
    interval_steps: int
    max_stalled_count: float = math.inf
    """Training stops after this many validations that improve the score by less than `min_improvement`."""
    min_improvement: float = 0.0


@dataclass(frozen=True)
class TrainingLoop:
    """The hyperparameters and loss function of one training run."""

    step_count: int
    learning_rate: float
    compute_loss: Callable[[int, np.random.Generator], torch.Tensor]
    """Returns the loss of one batch, given the step index. It must put the network in train or eval mode itself."""
    weight_decay: float = 0.0
    validation: Validation | None = None


def fit_network(
    network: torch.nn.Module, loop: TrainingLoop, checkpoint: Checkpoint, report_progress: ProgressCallback
) -> int:
    """Trains `network` in place with AdamW, resuming from `checkpoint` if it holds a saved state.

    The learning rate warms up linearly and then decays along a cosine. Returns the number of steps that produced the
    final weights, which are the best-scoring ones if `loop.validation` is set.
    """
    network.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=loop.weight_decay, fused=True)
    saved_state = checkpoint.load()
    step = int(saved_state.get("step", 0))
    scores = list(saved_state.get("scores", []))
    best_weights = _extract_tensors(saved_state, "best")
    if step:
        network.load_state_dict(_extract_tensors(saved_state, "weights"))
        _restore_optimiser_state(optimiser, network, saved_state)

    def get_state() -> Arrays:
        """Returns the arrays to checkpoint: current and best weights, AdamW state, step and validation scores."""
        groups = {"weights": network.state_dict(), "best": best_weights}
        groups |= {f"adam/{name}": optimiser.state.get(parameter, {}) for name, parameter in network.named_parameters()}
        arrays = {
            f"{prefix}/{name}": tensor.cpu().numpy()
            for prefix, tensors in groups.items()
            for name, tensor in tensors.items()
        }
        return arrays | {"step": np.array(step), "scores": np.array(scores)}

    while step < loop.step_count and not (loop.validation and _has_stalled(scores, loop.validation)):
        completed_fraction = (step + 1) / loop.step_count
        warm_up_factor = completed_fraction / WARM_UP_FRACTION
        decay_factor = 0.51 + 0.5 * math.cos(math.pi * completed_fraction)
        optimiser.param_groups[0]["lr"] = loop.learning_rate * min(warm_up_factor, decay_factor)
        torch.manual_seed(step)
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            loss = loop.compute_loss(step, np.random.default_rng(step))
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        step += 1
        if loop.validation and (step % loop.validation.interval_steps == 0 or step == loop.step_count):
            with torch.no_grad():
                network.eval()
                scores.append(loop.validation.compute_score())
            if scores[-1] >= max(scores):
                best_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        checkpoint.save_if_due(get_state)
        report_progress(step, loop.step_count)
    network.load_state_dict(best_weights or network.state_dict())
    network.eval()
    if not loop.validation:
        return step
    best_validation_number = len(scores) - int(np.argmax(scores[::-1]))  # counted from 1; the latest wins a tie
    return min(loop.validation.interval_steps * best_validation_number, step)


def to_device(array: np.ndarray) -> torch.Tensor:
    """Converts `array` to a contiguous tensor on the training device (the GPU, if there is one)."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(DEVICE)


def _restore_optimiser_state(optimiser: torch.optim.Optimizer, network: torch.nn.Module, saved_state: Arrays) -> None:
    """Restores AdamW's step count and moments for each parameter of `network` from a checkpoint's `saved_state`."""
    for name, parameter in network.named_parameters():
        saved_tensors = _extract_tensors(saved_state, f"adam/{name}")
        parameter_state = {key: tensor.to(DEVICE) for key, tensor in saved_tensors.items()}
        # The fused step expects each moment in the same memory layout as its parameter.
        for moment in parameter_state.keys() - {"step"}:
            parameter_state[moment] = torch.empty_like(parameter).copy_(parameter_state[moment])
        optimiser.state[parameter] = parameter_state


def _extract_tensors(saved_state: Arrays, prefix: str) -> dict[str, torch.Tensor]:
    """Returns the arrays of `saved_state` that are named `prefix/NAME`, as tensors keyed by NAME."""
    return {
        name.removeprefix(f"{prefix}/"): torch.tensor(array)
        for name, array in saved_state.items()
        if name.startswith(f"{prefix}/")
    }


def _has_stalled(scores: list[float], validation: Validation) -> bool:
    """Returns whether the last `max_stalled_count` validation scores all failed to improve by `min_improvement`."""
    best_score = -math.inf
    best_index = 0
    for index, score in enumerate(scores):
        if score >= best_score + validation.min_improvement:
            best_score = score
            best_index = index
    return len(scores) - 1 - best_index >= validation.max_stalled_count
