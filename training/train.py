"""Make the shipped weights: `python training/train.py`. See README.md beside it."""

from collections import deque
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import chance
import numpy as np
import scenes
import spots
import torch
from layouts import largest
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as surprise
from torch.nn.functional import smooth_l1_loss
from unet import UNet, export, fold

from napari_density.images.learned.inputs import WIDTH

WEIGHTS = Path(__file__).parents[1] / "src/napari_density/images/learned"
BATCH, POOL, RATE = 8, 1500, 0.008


class Course(NamedTuple):
    make_scene: Callable[[], scenes.Scene]
    steps: int
    crop: int = 112
    is_rounded: bool = True
    """Whether the depth rises steeply and levels off, so that a narrow part is no pass."""
    horizon: int | None = None
    """The step at which the rate would reach 0, if that is not the last."""
    pace: float = 1.0
    """The share of the usual rate."""
    kept: float = 1.0
    """The share of the change in the weights. After many empty fields, a network is too timid."""


TRUNK = Course(partial(scenes.scene, None), 40_000, horizon=75_000)
BRANCHES = {
    "bright": [
        Course(partial(scenes.scene, "bright"), 15_000),
        *(Course(scenes.rare_bright, steps) for steps in (6_000, 22_000)),
        Course(partial(scenes.doubtful, "bright"), 4_500, pace=0.4),
    ],
    "anything": [
        *(Course(partial(scenes.scene, "anything"), steps) for steps in (7_000, 14_000)),
        Course(partial(scenes.doubtful, "anything"), 4_500, pace=0.4, kept=0.4),
    ],
    "cells": [Course(partial(scenes.scene, "cells"), steps) for steps in (17_000, 28_000)],
}
"""The courses that each network takes after the trunk's."""
USED = {"bright": [0, 1, 2, 3, 11]}
"""It is never shown other planes or nuclei."""
SPOTS = Course(spots.spots, 16_000, 72, is_rounded=False)
STACK = Course(scenes.stack_or_empty, 12_000, 72, is_rounded=False)


def crop(scene: scenes.Scene, course: Course) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and answers of a random part, rotated and mirrored, with their channels last."""
    side = course.crop
    y, x = chance.rng.integers(chance.SIDE - side + 1, size=2)
    part = np.s_[..., y : y + side, x : x + side]
    labels, depth = scene.labels[part], scene.depth[part]
    if scene.is_flat:  # an object that the image's edge cuts has a core of its own
        depth = depth / np.maximum(largest(labels, depth), 0.3)
    if course.is_rounded:
        depth = depth * (2 - depth)
    kinds = (np.full(labels.shape, kind) for kind in (scene.has_cells, scene.is_bright))
    answers = [labels > 0, depth, np.log(scene.width[part] / WIDTH), *kinds, scene.known[part]]
    turns, mirror = chance.rng.integers(4), chance.rng.choice([-1, 1])
    both = scene.inputs[part], np.array(answers, np.float32)
    return tuple(np.rot90(each, turns, (1, 2))[..., ::mirror] for each in both)


def loss_of(maps: Tensor, answers: Tensor) -> Tensor:
    inside, depth, width, is_cell, is_bright, known = answers.unbind(1)
    # A small object counts for more than its pixels, and so does an outline.
    weight = known * (1 + inside * ((-width).exp().clamp(0.25, 2.5) - 1 + 0.5 * (depth < 0.3)))
    found = maps.unbind(1)
    # A confident core where there is no object would mislead the search for the diameter.
    losses = 2 * known * (1 - inside) * (found[1] + 0.5).relu()
    losses += weight * (
        surprise(found[0], inside, reduction="none")
        + 3 * surprise(found[1], depth, reduction="none")
        + 3 * inside * (found[1].sigmoid() - depth).abs()
    )
    side_tasks = smooth_l1_loss(found[2], width, reduction="none", beta=0.3)
    if len(found) > 3:
        side_tasks = side_tasks + 0.5 * surprise(found[3], is_cell, reduction="none")
        side_tasks += 0.2 * surprise(found[4], is_bright, reduction="none") * (1 - is_cell)
    return (losses + known * inside * side_tasks).mean()


def train(course: Course, start: Callable[[int], UNet]) -> UNet:
    """Muon for the inner convolutions, and Adam for the rest. `start` is told the inputs."""
    chance.rng.bit_generator.state = np.random.default_rng(course.steps).bit_generator.state
    torch.manual_seed(0)
    pool = deque((course.make_scene() for _ in range(POOL // 10)), POOL)
    network = start(len(pool[0].inputs)).to(memory_format=torch.channels_last)
    before = deepcopy(network)
    inner = [p for p in network.parameters() if p.shape[2:] == (3, 3) and p.shape[1] >= 16]
    rows = [torch.nn.Parameter(p.detach().permute(0, 2, 3, 1).view(len(p), -1)) for p in inner]
    rest = [p for p in network.parameters() if all(p is not q for q in inner)]
    # Once the normalisation is folded in, the layers differ in scale, and so must their rates.
    is_folded = network.first[0].bias is not None
    rates = [RATE / 10 * np.linalg.norm(row.detach(), 2) if is_folded else RATE for row in rows]
    groups = [{"params": [row], "lr": float(rate)} for row, rate in zip(rows, rates, strict=True)]
    optimisers = [
        torch.optim.Muon(groups, weight_decay=0.02 * (not is_folded), ns_steps=3),
        torch.optim.AdamW(rest, RATE / (20 if is_folded else 3), weight_decay=0.01, fused=True),
    ]
    horizon = course.horizon or course.steps
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            each, lambda n: course.pace * min((n + 1) / 100, 1, 1.1 * (1 - n / horizon))
        )
        for each in optimisers
    ]
    losses = []
    for step in range(1, course.steps + 1):
        pool.append(course.make_scene())
        crops = [crop(pool[n], course) for n in chance.rng.integers(len(pool), size=BATCH)]
        inputs, answers = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(inputs.to(torch.bfloat16, memory_format=torch.channels_last))[0]
        loss = loss_of(maps.to(torch.float32, memory_format=torch.contiguous_format), answers)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for row, weights in zip(rows, inner, strict=True):
            row.grad = weights.grad.permute(0, 2, 3, 1).reshape(row.shape)
        for each in (*optimisers, *schedules):
            each.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step} of {course.steps}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    for new, old in zip(network.parameters(), before.parameters(), strict=True):
        new.data.lerp_(old.data, 1 - course.kept)
    return network


def lean(network: UNet) -> UNet:
    """Towards the foreground. Where the outline is in doubt, overlap is best below even odds."""
    network.last[0].bias.data[:4] += 0.5
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    spotter = train(SPOTS, partial(UNet, outputs=3, channels=(16, 32, 48), stride=1))
    export(spotter, WEIGHTS / "spots.onnx", ["maps"])
    stacker = train(STACK, partial(UNet, outputs=3, channels=(16, 32, 48, 64), stride=1))
    export(stacker, WEIGHTS / "stack.onnx", ["maps", "fine", "coarse"])
    trunk = fold(train(TRUNK, partial(UNet, outputs=5, channels=(32, 48, 96, 160), stride=2)))
    for name, courses in BRANCHES.items():
        branch = trunk
        for course in courses:
            branch = train(course, lambda _, start=branch: deepcopy(start))
        layers = ["fine", "coarse"] * (name != "anything")  # which a lesson reads
        export(lean(branch), WEIGHTS / f"{name}.onnx", ["maps", *layers], USED.get(name))
