"""The commands `segment`, `measure` and `cluster`, which take any number of files and folders."""

import glob
from argparse import ArgumentParser, _ArgumentGroup
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import napari_density as nd
from napari_density.batch.result import Outcome
from napari_density.cli.flags import (
    add_common_flags,
    add_image_flags,
    add_method_flags,
    add_options,
    add_point_flags,
    method_from,
    settle_point_flags,
)
from napari_density.cli.program import Command, Flags, Terminal
from napari_density.io.results import OUTLINES
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.point_options import FeatureOptions
from napari_density.model.settings import Options
from napari_density.tasks import TASKS

_CONNECT_SECONDS = 15


def _segment_flags(parser: ArgumentParser) -> None:
    _add_images(parser, ImageOptions).add_argument(
        "--tile-size", type=int, metavar="PIXELS", help="The side of a tile of a large image."
    )
    add_method_flags(parser)


def _measure_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        required=True,
        metavar="FILE",
        help="Each image's labels, such as 'masks/{name}_cp_masks.png'.",
    )
    parser.add_argument(
        "--nuclei", metavar="FILE", help="The labels of the cells' nuclei, likewise."
    )
    _add_images(parser, MeasureOptions)


def _add_images(parser: ArgumentParser, options: type[Options]) -> _ArgumentGroup:
    _add_inputs(parser, "IMAGE", "TIFF, OME-Zarr, CZI, ND2, LIF, PNG or JPEG files, or folders")
    parser.add_argument(
        "--outlines",
        nargs="+",
        choices=OUTLINES,
        help="Also write the outlines, as ImageJ ROIs or as GeoJSON for QuPath.",
    )
    return add_image_flags(parser, options)


def _cluster_flags(parser: ArgumentParser) -> None:
    _add_inputs(parser, "TABLE", "localisation or tracking tables, or folders of them")
    add_point_flags(parser)
    add_options(parser.add_argument_group("measurements"), FeatureOptions)
    add_method_flags(parser)


def _add_inputs(parser: ArgumentParser, noun: str, kinds: str) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar=noun, help=kinds)
    add_common_flags(parser)
    parser.add_argument(
        "--pattern",
        help="How the files are named, such as '{well}_s{site}_w{channel}.tif'. Images that differ "
        "only in {channel} are joined, and the other parts become columns.",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="Spread files and tiles over this Dask cluster."
    )


def run_on_files(task: str, flags: Flags, terminal: Terminal) -> bool:
    inputs = [path for given in flags.pop("inputs") for path in _matches(given)]
    if TASKS[task].takes_method:
        flags["method"] = method_from(TASKS[task], flags)
    settle_point_flags(flags)

    def tell(outcome: Outcome) -> None:
        show = terminal.complain if outcome.status == "failed" else terminal.say
        if outcome.status != "ignored":
            show(f"{outcome.name}: {outcome.message}")

    call = getattr(nd, f"{task}_files")
    with _connect(flags.pop("scheduler", None)):
        batch = call(inputs, progress=terminal.progress, on_file=tell, **flags)
    if batch.overviews:
        (terminal.complain if batch.failed else terminal.say)(batch.summary)
        terminal.say_where(list(batch.overviews.values()))
    elif written := batch.outcomes[0].files:
        terminal.say_where(list(written))
    return not batch.failed


def _matches(given: Path) -> list[Path]:
    """Windows' shells leave *.tif for the program to expand."""
    found = [] if given.exists() else sorted(glob.glob(str(given)))  # noqa: PTH207
    return [Path(path) for path in found] or [given]


@contextmanager
def _connect(address: str | None) -> Iterator[None]:
    """Make the cluster at `address` the current one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs dask.distributed. Install napari-density[distributed]."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it runs, "
            "and write its address as tcp://HOST:PORT."
        ) from error
    with client:
        yield


SEGMENT = Command(_segment_flags, partial(run_on_files, "segment"))
MEASURE = Command(_measure_flags, partial(run_on_files, "measure"))
CLUSTER = Command(_cluster_flags, partial(run_on_files, "cluster"))
