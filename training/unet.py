"""The one architecture of all the networks, and its export to ONNX."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

CHANNELS = 16, 32, 48, 64
OUTPUTS = 5
"""Foreground, depth and log width; and, as side tasks, whole cells or phase contrast."""


def _layer(before: int, after: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Four levels with added skips. It also gives its two finest layers, which teaching reads."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        pairs = list(pairwise(CHANNELS))
        self.first = _layer(inputs, CHANNELS[0])
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairs)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(_layer(a, a) for a, _ in pairs)
        self.last = nn.Conv2d(CHANNELS[0], OUTPUTS, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        levels = [self.first(image)]
        for down in self.down:
            levels.append(down(levels[-1]))
        for level in reversed(range(len(self.up))):
            coarse = nn.functional.interpolate(
                self.narrow[level](levels[level + 1]), scale_factor=2.0
            )
            levels[level] = self.up[level](levels[level] + coarse)
        return self.last(levels[0]), levels[0], levels[1]


def export(network: UNet, path: Path) -> None:
    """Write the network for any image size, with its weights stored in half precision."""
    example = torch.zeros(1, network.first[0].in_channels, 64, 64)
    names = ["maps", "fine", "coarse"]
    free = {name: {0: "n", 2: f"{name}_y", 3: f"{name}_x"} for name in ["image", *names]}
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=["image"],
        output_names=names,
        dynamic_axes=free,
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    for weights in model.graph.initializer:
        name = weights.name
        halved = numpy_helper.to_array(weights).astype(np.float16)
        weights.CopyFrom(numpy_helper.from_array(halved, f"{name}_half"))
        widen = helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
    onnx.save(model, path)
