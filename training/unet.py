"""The one architecture of all the networks, and its export to ONNX."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def _layer(before: int, after: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, side, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after, momentum=0.01), nn.ReLU(inplace=True))


class _Residual(nn.Sequential):
    def forward(self, values: Tensor) -> Tensor:
        return values + super().forward(values)


class _Shuffle(nn.Module):
    """`nn.PixelShuffle(2)`, by two moves of one axis, which ONNX Runtime makes far faster."""

    def forward(self, values: Tensor) -> Tensor:
        count, _, height, width = values.shape
        rows = values.reshape(-1, 2, height * width).transpose(1, 2)
        planes = rows.reshape(-1, 2, height, 2 * width).transpose(1, 2)
        return planes.reshape(count, -1, 2 * height, 2 * width)


class UNet(nn.Module):
    """Levels of so many channels, with added skips. The finest has pixels `stride` times as wide
    as the image's, and each of those answers for all that it covers."""

    def __init__(self, inputs: int, outputs: int, channels: tuple[int, ...], stride: int) -> None:
        super().__init__()
        pairs = list(pairwise(channels))
        self.first = _layer(inputs, channels[0], 2 + stride, stride)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(a, b, stride=2), _Residual(_layer(b, b))) for a, b in pairs
        )
        self.down[-1].append(_Residual(_layer(channels[-1], channels[-1])))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(_layer(a, a) for a, _ in pairs)
        self.last = nn.Sequential(
            nn.Conv2d(channels[0], outputs * stride**2, 1),
            _Shuffle() if stride > 1 else nn.Identity(),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """The maps, and the last layers on pixels two and four times as wide as the image's."""
        levels = [self.first(image)]
        for down in self.down:
            levels.append(down(levels[-1]))
        for level in reversed(range(len(self.up))):
            coarse = nn.functional.interpolate(
                self.narrow[level](levels[level + 1]), scale_factor=2.0
            )
            levels[level] = self.up[level](levels[level] + coarse)
        return self.last(levels[0]), *levels[2 - self.first[0].stride[0] :][:2]


def fold(network: UNet) -> UNet:
    """With each batch normalisation made part of its convolution, as the export has it."""
    for layer in list(network.eval().modules()):
        if isinstance(layer, nn.Sequential) and any(
            isinstance(each, nn.BatchNorm2d) for each in layer
        ):
            layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()
    return network.half().float().train()


def export(network: UNet, path: Path, outputs: list[str], used: list[int] | None = None) -> None:
    """Write the network for any image size, with its weights stored in half precision.

    Where only some inputs are `used` and the rest are always 0, it skips those.
    """
    example, first = torch.zeros(1, network.first[0].in_channels, 64, 64), network.first[0]
    if used:
        first.weight = nn.Parameter(first.weight[:, used])
        first.register_forward_pre_hook(lambda _, given: given[0][:, used])
    free = {name: {2: f"{name}_y", 3: f"{name}_x"} for name in ["image", *outputs]}
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes=free,
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    del model.graph.output[len(outputs) :]
    for weights in model.graph.initializer:
        name = weights.name
        halved = numpy_helper.to_array(weights).astype(np.float16)
        weights.CopyFrom(numpy_helper.from_array(halved, f"{name}_half"))
        widen = helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
    onnx.save(model, path)
