"""The flags that several commands share, and the keywords that follow from them."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any, get_args

from napari_density.cli.declared import add_method_parameters, add_options, methods_from
from napari_density.cli.parser import Flags
from napari_density.methods import METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.image_options import ImageOptions
from napari_density.model.point_options import PointOptions
from napari_density.model.point_table import ROLES
from napari_density.model.settings import Options, Reuse, Task


def add_common_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="The folder for results.")
    add("--settings", type=Path, metavar="FILE", help="An earlier run's. Other flags win over it.")
    add(
        "--reuse",
        choices=get_args(Reuse),
        help="What to take from the settings: their lengths and counts (sizes), their intensity "
        "levels too (all), or only what was set by hand (requested).",
    )
    add("--unit", help="The unit of the spacing or coordinates and of all lengths, such as um.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")
    add("--threads", type=int, metavar="N", help="Default: as many as there are cores.")
    add("-q", "--quiet", action="store_true", help="Print nothing but errors.")


def add_image_flags(parser: ArgumentParser, options: type[Options] = ImageOptions) -> Any:
    group = parser.add_argument_group("images", "What is left unset is estimated.")
    add = group.add_argument
    add("--axes", help="A letter for each axis, from TZYXCS, in place of the file's own.")
    add("--spacing", nargs="+", type=float, metavar="SIZE", help="The pixel size: [Z] Y X, or one.")
    add("--mask", type=Path, metavar="IMAGE", help="Work only where this image is not 0.")
    add_options(group, options)
    return group


def add_point_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "columns", "Unset, each is found by its name. An empty name, '', uses none."
    ).add_argument
    for role, meaning in ROLES.items():
        add(f"--{role}-column", metavar="NAME", help=f"The column that holds {meaning}.")
    add(
        "--pixel-size",
        type=float,
        metavar="SIZE",
        help="For coordinates stored in pixels, a pixel's size in --unit, or else in nm.",
    )
    add("--z-step", type=float, metavar="SIZE", help="For a z that counts planes, their distance.")
    group = parser.add_argument_group("points")
    group.add_argument(
        "--region",
        type=Path,
        metavar="FILE",
        help="Work only inside these: napari shapes saved as CSV, ImageJ ROIs (.roi, .zip) or a "
        "label image.",
    )
    group.add_argument(
        "--rescale", action="store_true", help="Adapt the settings' counts to each file's rows."
    )
    add_options(group, PointOptions)


def add_method_flags(parser: ArgumentParser, several: bool = False) -> None:
    group = parser.add_argument_group("methods", "What is left unset is chosen from the data.")
    names = ", ".join(METHODS)
    if several:
        group.add_argument(
            "--methods",
            "--method",
            nargs="+",
            action="extend",
            metavar="NAME",
            help=f"Any of {names}. Default: the first four. Each gets the parameters it takes.",
        )
    else:
        default = (
            "Default: meanshift for images, dbscan for pixels by position and for points on a "
            "background, else dwgdpc."
        )
        group.add_argument("-m", "--method", metavar="NAME", help=f"One of {names}. {default}")
    add_method_parameters(group)


def method_from(task: Task, flags: Flags) -> Method | None:
    """None if no flag speaks of it."""
    before = len(flags)
    name = flags.pop("method", None) or ("settings" in flags and flags["settings"].method)
    kind = ImageOptions if task == "segment" else PointOptions
    options = kind(**{key: flags[key] for key in flags.keys() & {"find", "position"}})
    (method,) = methods_from([method_named(name or options.default_method)], flags)
    return method if len(flags) < before else None


def settle_point_flags(flags: Flags) -> None:
    for role in ROLES:
        if f"{role}_column" in flags:
            flags[role] = flags.pop(f"{role}_column")
