"""The commands: their own flags, and what each does with them."""

import glob
from argparse import ArgumentParser, BooleanOptionalAction, _ArgumentGroup
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import napari_density as nd
from napari_density.batch.result import Outcome
from napari_density.cli.flags import (
    add_axes_flags,
    add_common_flags,
    add_image_flags,
    add_method_flags,
    add_options,
    add_point_flags,
    add_running_flags,
    flag_of,
    method_from,
    methods_from,
    settle_point_flags,
)
from napari_density.cli.program import Command, Flags, Terminal
from napari_density.images.files import is_image
from napari_density.images.teaching.lesson import read_lesson
from napari_density.io.figures import report_paths, save_figure
from napari_density.io.results import OUTLINES
from napari_density.layers.samples import SAMPLES, sample_path
from napari_density.methods import MAIN_METHODS, method_named
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.point_options import FeatureOptions
from napari_density.model.settings import Options
from napari_density.model.whole_files import protect, refuse_loss, stem
from napari_density.tasks import CLUSTER, SEGMENT, TASKS, find_task

_CONNECT_SECONDS = 15
_REPORT_TABLES = {
    "resolution": ["resolution"],
    "explain": ["parameters"],
    "compare": ["comparison", "agreement"],
}
_ENDINGS = "", "_labels", "_mask", "_masks", "_cp_masks", " examples"
_DEMO_FOLDER = "napari-density-demo"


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


def _compare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--truth", metavar="IMAGE|COLUMN", help="The true labels, to score the methods against.")
    add("--baseline", action=BooleanOptionalAction, help="Whether to add k-means. Default: yes.")
    _report_flags(parser, several=True)


def _report_flags(parser: ArgumentParser, several: bool = False) -> None:
    parser.add_argument("input", type=Path, metavar="FILE", help="an image or a table")
    add_common_flags(parser)
    add_image_flags(parser).add_argument(
        "--frame", type=int, metavar="N", help="The frame of a time-lapse to use. Default: 0."
    )
    add_point_flags(parser, existing=SEGMENT.keywords)
    add_method_flags(parser, several)


def _report(command: str, flags: Flags, terminal: Terminal) -> bool:
    path, output, overwrite = flags.pop("input"), flags.pop("output"), flags.pop("overwrite", False)
    paths = report_paths(output, stem(path), _REPORT_TABLES[command])
    for each in paths:  # before the work
        refuse_loss(each, overwrite)
    task = find_task(path, {})
    own: Flags = {name: flags.pop(name) for name in ("truth", "baseline") if name in flags}
    if command == "compare":
        names = [name for given in flags.pop("methods", ()) for name in given.split(",")]
        kinds = map(method_named, names) if names else MAIN_METHODS
        own["methods"] = methods_from(list(kinds), flags)
    else:
        own["method"] = method_from(task, flags)
    # For a table, the flags of these names are --frame-column and --channel-column.
    of_images = {"frame", "channel"}
    own_flags = task.keywords | of_images if task is SEGMENT else task.keywords - of_images
    for name in sorted(flags.keys() - own_flags - {"settings"}):
        if task is SEGMENT or not name.endswith("_column"):
            raise InputError(
                f"{path} is {task.noun}, so {flag_of(name)} does not apply. Leave it out."
            )
    settle_point_flags(flags)
    data: Any = path
    if task is CLUSTER:
        columns = {name: flags.pop(name) for name in task.reading_keywords if name in flags}
        data = nd.read_points(path, **columns)
    keywords: Flags = own | flags | {"progress": terminal.progress}

    if command == "explain":
        explanation = nd.explain(data, **keywords)
        save_figure(explanation.figure(), paths[0], overwrite=overwrite)
        terminal.say(" ".join([f"The plots mark {explanation.method!r}.", *explanation.notes]))
        terminal.say_where(paths[:1])
        return True
    report = (nd.compare if command == "compare" else nd.resolution_report)(data, **keywords)
    report.save(output, stem(path), overwrite=overwrite)
    if command == "compare":
        scored = report.table[report.table["error"] == ""].drop(columns="error")
        terminal.say(scored.to_string(index=False, float_format="{:.3f}".format))
    terminal.say(report.summary)
    terminal.say_where(paths)
    return True


def _teach_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, help="An image, or a folder of them.")
    add(
        "labels", type=Path, help="Its labels, or a folder of label images named as the images are."
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="The settings to write.")
    add(
        "--masks",
        type=Path,
        help="Where the labels are complete; a file or a folder, as for labels.",
    )
    add_axes_flags(parser)
    add_running_flags(parser)


def _teach(flags: Flags, terminal: Terminal) -> bool:
    output, overwrite = flags.pop("output"), flags.pop("overwrite", False)
    place, outlines, masks = flags.pop("images"), flags.pop("labels"), flags.pop("masks", None)
    images = _images_in(place) if place.is_dir() and not is_image(place) else [place]
    pairs = {image: own for image in images if (own := _partner(image, outlines, images))}
    if not pairs:
        raise InputError(f"No label image in {outlines} is named as an image in {place} is.")
    if masks is not None:
        masks = [_partner(image, masks, images) for image in pairs]
        if None in masks:
            raise InputError(f"{list(pairs)[masks.index(None)].name} has labels, but no mask.")
    protect([*images, *pairs.values(), *(masks or ())])
    refuse_loss(output, overwrite)  # before the work
    settings = nd.teach(
        list(pairs), list(pairs.values()), masks, progress=terminal.progress, **flags
    )
    settings.save(output, overwrite=overwrite)
    terminal.say(f"{len(pairs)} of {len(images)} images had labels.")
    terminal.say(read_lesson(settings.resolved["lesson"]).summary)
    terminal.say_where([output])
    return True


def _images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_image(path) and path.name[0] != ".")


def _partner(image: Path, place: Path, images: list[Path]) -> Path | None:
    """The file in `place` that belongs to an image."""
    if not place.is_dir() or is_image(place):
        if len(images) > 1:
            raise InputError(f"For a folder of images, {place} must be a folder too.")
        return place
    names = {stem(image).casefold() + ending for ending in _ENDINGS}
    return next((p for p in _images_in(place) if p != image and stem(p).casefold() in names), None)


def _demo_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sample", nargs="?", default="nuclei_2d", choices=SAMPLES, help="Default: nuclei_2d.")
    add("-o", "--output", type=Path, metavar="DIR", help="Write the results here; open no window.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")


def _demo(flags: Flags, terminal: Terminal) -> bool:
    """Open the window if one can open, and else write the sample's results as files."""
    from napari_density.widgets.demo import open_demo, why_no_window

    sample = flags.pop("sample")
    if "output" not in flags:
        if (reason := why_no_window()) is None:
            terminal.close()
            open_demo(sample)
            return True
        terminal.say(f"{reason} The sample's results are written as files instead.")
    path = sample_path(sample)
    flags = {"output": Path(_DEMO_FOLDER), "inputs": [path]} | flags
    return run_on_files("segment" if is_image(path) else "cluster", flags, terminal)


COMMANDS: dict[str, Command] = {
    "segment": (_segment_flags, partial(run_on_files, "segment")),
    "measure": (_measure_flags, partial(run_on_files, "measure")),
    "teach": (_teach_flags, _teach),
    "cluster": (_cluster_flags, partial(run_on_files, "cluster")),
    "resolution": (_report_flags, partial(_report, "resolution")),
    "explain": (_report_flags, partial(_report, "explain")),
    "compare": (_compare_flags, partial(_report, "compare")),
    "demo": (_demo_flags, _demo),
}
