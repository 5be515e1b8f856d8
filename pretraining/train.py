"""Train `mini` on one core: python -m pretraining.train classifier OUT.safetensors"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from tabpfn.architectures import tabpfn_v3
from tabpfn.architectures.shared.attention_backends import AttentionSpec, register_attention_backend
from tabpfn.architectures.shared.bar_distribution import FullSupportBarDistribution

from pretraining.export import architecture, export
from pretraining.prior import sample_table

STEPS = {"classifier": 28_000, "regressor": 8_000}
LEARNING_RATE = 3e-3
WARM_UP_STEPS = 200
STEPS_BETWEEN_SAVES = 500
# Muon suits hidden matrices. Smaller and taller ones are embeddings or heads, and get AdamW.
MUON_LEAST_SIDE, MUON_MOST_ROWS = 32, 256
# In cells; a row costs about as much as 25 of them in the row-attention layers.
STEP_BUDGET, ROW_COST = 55_000, 25
ROWS = np.array([96, 128, 192, 256, 384, 512, 768, 1024, 1536])
COLUMNS = np.array([3, 4, 6, 8, 11, 15, 20, 28, 36, 50, 70, 100, 140])


class PlainAttention:
    """Two matrix products: the fused CPU kernel's bfloat16 backward is much slower."""

    name = "plain"

    def is_preferred(self, spec: AttentionSpec) -> bool:
        return True

    def run(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **_: object) -> torch.Tensor:
        q, k, v = (tensor.transpose(1, 2) for tensor in (q * q.shape[-1] ** -0.5, k, v))
        return ((q @ k.mT).softmax(-1) @ v).transpose(1, 2)


def sample_batch(
    rng: np.random.Generator, progress: float, regression: bool
) -> tuple[torch.Tensor, torch.Tensor, int]:
    """Features (rows, tables, columns), targets and the context size. Tables grow with progress."""
    # Few distinct shapes, because oneDNN compiles a kernel for each.
    rows = int(rng.choice(ROWS[(ROWS >= 160 * progress) & (ROWS <= 128 + 1900 * progress**3)]))
    widest = min(10 + 190 * progress**1.5, STEP_BUDGET / rows)
    columns = int(rng.choice(COLUMNS[(COLUMNS >= 3 + 3 * progress) & (COLUMNS <= widest)]))
    count = int(np.clip(STEP_BUDGET // (rows * (columns + ROW_COST)), 1, 8))
    tables = [sample_table(rng, rows, columns, regression) for _ in range(count)]
    x, y = (torch.from_numpy(np.stack(part, 1)).float() for part in zip(*tables, strict=True))
    context = rows * 11 // 16
    if regression:
        y = ((y - y[:context].mean(0)) / (y[:context].std(0) + 1e-6)).clamp(-12, 12)
    return x, y, context


def loss_on(
    model: tabpfn_v3.TabPFNV3, x: torch.Tensor, y: torch.Tensor, context: int
) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(x, y[:context]).float()
    if model.task_type == "regression":
        return torch.mean(FullSupportBarDistribution(model.regression_borders)(logits, y[context:]))
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), y[context:].flatten().long())


def _is_hidden_matrix(name: str, parameter: torch.Tensor) -> bool:
    if parameter.ndim != 2 or "scaling" in name or "y_encoder" in name:
        return False
    return min(parameter.shape) >= MUON_LEAST_SIDE and len(parameter) <= MUON_MOST_ROWS


def make_optimizers(model: torch.nn.Module) -> list[torch.optim.Optimizer]:
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, parameter in model.named_parameters():
        if _is_hidden_matrix(name, parameter):
            matrices.append(parameter)
        else:
            others.append(parameter)
    return [
        torch.optim.Muon(matrices, LEARNING_RATE, 0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, LEARNING_RATE, (0.9, 0.98), weight_decay=0, fused=True),
    ]


def start_from(model: torch.nn.Module, weights: Path) -> None:
    """Take every weight that fits, and hold the row attention's query gates open.

    Left to learn, a classifier's gates shut early and for good, and that attention stays uniform.
    """
    own = model.state_dict()
    fitting = {k: v for k, v in load_file(weights).items() if k in own and own[k].shape == v.shape}
    model.load_state_dict(fitting, strict=False)
    for name, parameter in model.named_parameters():
        if "icl_attention.softmax_scaling_layer.query_mlp.2" in name:
            torch.nn.init.zeros_(parameter).requires_grad_(False)


def train(
    task: str, output: Path, steps: int, seed: int, start: Path | None, stop_at: int | None = None
) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    register_attention_backend(PlainAttention())
    model = tabpfn_v3.get_architecture(tabpfn_v3.parse_config(architecture(task))[0]).train()
    for module in model.modules():
        if isinstance(module, tabpfn_v3.SoftmaxScalingMLP):
            # Start as ordinary attention, not with a random scale for each head.
            torch.nn.init.zeros_(module.base_mlp[-1].weight)
            torch.nn.init.ones_(module.base_mlp[-1].bias)
    if start:
        start_from(model, start)
    optimizers = make_optimizers(model)
    parts, resume, first = [model, *optimizers], output.with_suffix(".resume"), 0
    if resume.exists():
        first, states = torch.load(resume, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    started, losses = time.monotonic(), []
    for step in range(first, stop_at or steps):
        rate = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        progress = step / steps if start is None else 0.25 + 0.75 * step / steps
        batch = sample_batch(np.random.default_rng([seed, step]), progress, task == "regressor")
        loss = loss_on(model, *batch)
        loss.backward()
        finite = torch.nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            if finite:
                optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
        if (step + 1) % STEPS_BETWEEN_SAVES == 0 or step + 1 in (steps, stop_at):
            torch.save((step + 1, [part.state_dict() for part in parts]), resume)
            export(model.state_dict(), task, output)
            minutes = (time.monotonic() - started) / 60
            recent_loss = np.mean(losses[-STEPS_BETWEEN_SAVES:])
            print(f"step {step + 1}  loss {recent_loss:.4f}  {minutes:.1f} min", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=STEPS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start-from", type=Path)
    parser.add_argument("--stop-at", type=int, help="stop early, keeping the schedule of --steps")
    given = parser.parse_args()
    train(
        given.task,
        given.output,
        given.steps or STEPS[given.task],
        given.seed,
        given.start_from,
        given.stop_at,
    )
