"""The commands and their flags. Only the chosen command's flags are made, so help is quick."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args


def parse(argv: list[str]) -> Namespace:
    """The flags that were given; the others are absent, so that saved settings can fill them."""
    parser = ArgumentParser(
        prog="napari-density",
        description="Segment images and cluster points by density.",
        epilog="napari-density COMMAND --help lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=version("napari-density"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, usage, add_flags) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"napari-density {name} {usage} [flags]",
            argument_default=SUPPRESS,
            allow_abbrev=False,
        )
        if argv[:1] == [name]:
            add_flags(command)
            arguments = command.parse_intermixed_args(argv[1:])
            return Namespace(command=name, refuse=command.error, **vars(arguments))
    return parser.parse_args(argv or ["--help"])


def _segment(parser: ArgumentParser) -> None:
    _files(parser, "IMAGE", "TIFF, OME-TIFF, OME-Zarr, PNG or JPEG files, or folders of them")
    _images(parser).add_argument(
        "--tile-size", type=int, metavar="PIXELS", help="The side of a tile of a large image."
    )
    _methods(parser)


def _cluster(parser: ArgumentParser) -> None:
    _files(parser, "TABLE", "localisation or tracking tables, or folders of them")
    _points(parser)
    _methods(parser)


def _resolution(parser: ArgumentParser) -> None:
    _one_file(parser)
    _methods(parser)


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--truth", metavar="IMAGE|COLUMN", help="The true labels, to score the methods against.")
    add("--baseline", action=BooleanOptionalAction, help="Whether to add k-means. Default: yes.")
    _one_file(parser)
    _methods(parser, several=True)


def _demo(parser: ArgumentParser) -> None:
    from napari_density.layers.samples import SAMPLES

    add = parser.add_argument
    add("sample", nargs="?", default="nuclei_2d", choices=SAMPLES, help="Default: nuclei_2d.")
    add("-o", "--output", type=Path, metavar="DIR", help="Write the results here; open no window.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")


def _files(parser: ArgumentParser, noun: str, kinds: str) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar=noun, help=kinds)
    _common(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="Spread files and tiles over this Dask cluster."
    )


def _one_file(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="FILE", help="an image or a table")
    _common(parser)
    _images(parser).add_argument(
        "--frame", type=int, metavar="N", help="The frame of a time-lapse to use. Default: 0."
    )
    _points(parser)


def _common(parser: ArgumentParser) -> None:
    from napari_density.model.settings import Reuse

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


def _images(parser: ArgumentParser) -> Any:
    from napari_density.cli.declared import add_options
    from napari_density.model.image_options import ImageOptions

    group = parser.add_argument_group("images", "What is left unset is estimated.")
    add = group.add_argument
    add("--axes", help="A letter for each axis, from TZYXCS, in place of the file's own.")
    add("--spacing", nargs="+", type=float, metavar="SIZE", help="The pixel size: [Z] Y X, or one.")
    add("--mask", type=Path, metavar="IMAGE", help="Work only where this image is not 0.")
    add_options(group, ImageOptions)
    return group


def _points(parser: ArgumentParser) -> None:
    from napari_density.cli.declared import add_options
    from napari_density.model.point_options import PointOptions
    from napari_density.model.point_table import ROLES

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
    group = parser.add_argument_group("points")
    group.add_argument(
        "--region",
        type=Path,
        metavar="TABLE",
        help="Work only inside this outline: a Shapes layer saved as CSV, or x and y of corners.",
    )
    group.add_argument(
        "--rescale", action="store_true", help="Adapt the settings' counts to each file's rows."
    )
    add_options(group, PointOptions)


def _methods(parser: ArgumentParser, several: bool = False) -> None:
    from napari_density.cli.declared import add_method_parameters
    from napari_density.methods import METHODS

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
        default = "Default: meanshift for images, dbscan for points."
        group.add_argument("-m", "--method", metavar="NAME", help=f"One of {names}. {default}")
    add_method_parameters(group)


_COMMANDS: dict[str, tuple[str, str, Callable[[ArgumentParser], None]]] = {
    "segment": ("find and measure the objects or regions in images", "IMAGE... -o DIR", _segment),
    "cluster": ("find and measure the clusters in tables of points", "TABLE... -o DIR", _cluster),
    "resolution": (
        "show what other pixel sizes, or more or fewer points, do to the parameters",
        "FILE -o DIR",
        _resolution,
    ),
    "explain": ("draw the plots from which to choose parameters", "FILE -o DIR", _resolution),
    "compare": ("run several methods on one file, side by side", "FILE -o DIR", _compare),
    "demo": ("open napari on a sample, or without a display write its results", "[SAMPLE]", _demo),
}
