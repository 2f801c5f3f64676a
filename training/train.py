"""Make the shipped weights: `python training/train.py [NETWORK ...]`. See README.md beside it."""

import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import chance
import numpy as np
import scenes
import spots
import torch
from layouts import largest
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as surprise
from torch.nn.functional import smooth_l1_loss
from unet import UNet, export

from napari_density.images.learned.inputs import WIDTH

WEIGHTS = Path(__file__).parents[1] / "src/napari_density/images/learned"
COURSES = {
    "fluorescence": [(scenes.fluorescence, 26_000, 1.0), (scenes.rare_fluorescence, 3_500, 0.25)],
    "spots": [(spots.spots, 8_000, 1.0), (spots.rare_spots, 2_500, 0.25)],
    "cells": [(scenes.cells, 13_000, 1.0)],
    "stack": [(scenes.stack, 8_000, 1.0)],
    "stain": [(scenes.stain, 16_000, 1.0)],
}
"""For each network its rounds of training: the scenes, the steps and the share of the rate."""
BATCH, CROP, POOL, RATE = 8, 72, 400, 0.012


def cropped(scene: scenes.Scene, whole_objects: bool) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and answers of a random part, rotated and mirrored."""
    y, x = chance.rng.integers(chance.SIDE - CROP + 1, size=2)
    part = np.s_[..., y : y + CROP, x : x + CROP]
    labels, depth = scene.labels[part], scene.depth[part]
    if whole_objects:  # an object that the image's edge cuts has a core of its own
        depth = depth / np.maximum(largest(labels, depth), 0.3)
    kinds = [np.full(labels.shape, kind) for kind in scene.kind]
    answers = [labels > 0, depth, np.log(scene.width[part] / WIDTH), *kinds, scene.known[part]]
    both = np.concatenate([scene.inputs[part], np.array(answers, np.float32)])
    both = np.rot90(both, chance.rng.integers(4), (1, 2))[..., :: chance.rng.choice([-1, 1])]
    return both[: -len(answers)], both[-len(answers) :]


def loss_of(maps: Tensor, answers: Tensor) -> Tensor:
    inside, depth, width, known = answers[:, 0], answers[:, 1], answers[:, 2], answers[:, 5]
    # A small object counts for more than its pixels, and so does an outline.
    weight = known * (1 + inside * ((-width).exp().clamp(0.5, 3) - 1 + 0.5 * (depth < 0.3)))
    # A confident core where there is no object would mislead the search for the diameter.
    false_cores = known * (1 - inside) * (maps[:, 1] + 0.5).relu()
    return (
        3 * false_cores.mean()
        + (weight * surprise(maps[:, 0], inside, reduction="none")).mean()
        + 3 * (weight * surprise(maps[:, 1], depth, reduction="none")).mean()
        + 2 * (weight * inside * (maps[:, 1].sigmoid() - depth).abs()).mean()
        + (known * inside * smooth_l1_loss(maps[:, 2], width, reduction="none", beta=0.3)).mean()
        + 0.15 * surprise(maps[:, 3:], answers[:, 3:5])
    )


def train(
    name: str, network: UNet | None, make: Callable[[], scenes.Scene], steps: int, pace: float
) -> UNet:
    """Muon for the inner convolutions, and Adam for the rest."""
    chance.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    torch.manual_seed(0)
    pool = deque((make() for _ in range(POOL // 4)), POOL)
    network = (network or UNet(len(pool[0].inputs))).to(memory_format=torch.channels_last)
    inner = [
        p for p in network.parameters() if p.ndim == 4 and p.shape[1] >= 16 and p.shape[2] == 3
    ]
    rows = [torch.nn.Parameter(p.detach().permute(0, 2, 3, 1).view(len(p), -1)) for p in inner]
    rest = [p for p in network.parameters() if all(p is not q for q in inner)]
    optimisers = [
        torch.optim.Muon(rows, pace * RATE, weight_decay=0.02, ns_steps=3),
        torch.optim.AdamW(rest, pace * RATE / 3, weight_decay=0.01, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            each, lambda n: min((n + 1) / 100, 1, 1.4 * (1 - n / steps))
        )
        for each in optimisers
    ]
    began, losses = time.process_time(), []
    for step in range(1, steps + 1):
        pool.append(make())
        crops = [
            cropped(pool[n], name not in ("stack", "spots"))
            for n in chance.rng.integers(len(pool), size=BATCH)
        ]
        inputs, answers = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(inputs.contiguous(memory_format=torch.channels_last))[0]
        loss = loss_of(maps.float().contiguous(), answers)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for row, weights in zip(rows, inner, strict=True):
            row.grad = weights.grad.permute(0, 2, 3, 1).reshape(row.shape)
        for each in (*optimisers, *schedules):
            each.step()
        losses.append(loss.item())
        if step % 500 == 0:
            seconds = time.process_time() - began
            print(
                f"{name} {step}: loss {np.mean(losses[-500:]):.3f}, {seconds:.0f} s",
                flush=True,
            )
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    for chosen in sys.argv[1:] or COURSES:
        trained = None
        for course in COURSES[chosen]:
            trained = train(chosen, trained, *course)
        export(trained, WEIGHTS / f"{chosen}.onnx")
