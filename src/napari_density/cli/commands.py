"""The commands and their flags, most of which follow from declared parameters."""

import argparse
import glob
from argparse import ArgumentParser, _ArgumentGroup
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_origin

import napari_density as nd
from napari_density.batch.result import Outcome
from napari_density.cli import Command, Flags, Terminal
from napari_density.images.files import is_image
from napari_density.images.teaching.lesson import read_lesson
from napari_density.io.figures import report_paths, save_figure
from napari_density.io.results import OUTLINES
from napari_density.layers.samples import SAMPLES, sample_path
from napari_density.methods import MAIN_METHODS, METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.point_table import ROLES
from napari_density.model.settings import Options, Reuse
from napari_density.model.whole_files import protect, refuse_loss, stem
from napari_density.running.task import Task
from napari_density.tasks import CLUSTER, SEGMENT, TASKS, find_task

_CONNECT_SECONDS = 15
_REPORT_TABLES = {
    "resolution": ["resolution"],
    "explain": ["parameters"],
    "compare": ["comparison", "agreement"],
}
_ENDINGS = "", "_labels", "_mask", "_masks", "_cp_masks", " examples"
_DEMO_FOLDER = "napari-density-demo"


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
    add_running_flags(parser)


def add_running_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--unit", help="The unit of the spacing or coordinates and of all lengths, such as um.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")
    add("--threads", type=int, metavar="N", help="Default: as many as there are cores.")
    add("-q", "--quiet", action="store_true", help="Print nothing but errors.")


def add_image_flags(parser: ArgumentParser, options: type[Options] = ImageOptions) -> Any:
    group = parser.add_argument_group("images", "What is left unset is estimated.")
    add_axes_flags(group)
    group.add_argument("--mask", type=Path, metavar="IMAGE", help="Work only where this is not 0.")
    add_options(group, options)
    return group


def add_axes_flags(group: ArgumentParser | _ArgumentGroup) -> None:
    add = group.add_argument
    add("--axes", help="A letter for each axis, from TZYXCS, in place of the file's own.")
    add("--spacing", nargs="+", type=float, metavar="SIZE", help="The pixel size: [Z] Y X, or one.")


def add_point_flags(parser: ArgumentParser, existing: Collection[str] = ()) -> None:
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
    add_options(group, PointOptions, existing)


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
    for takers in _takers().values():  # one flag for each name, however many methods share it
        choices = dict.fromkeys(choice for d in takers.values() for choice in d.choices)
        _add(group, next(iter(takers.values())), tuple(choices), f" [{', '.join(takers)}]")


def method_from(task: Task[Any], flags: Flags) -> Method | None:
    """None if no flag speaks of it."""
    before = len(flags)
    name = flags.pop("method", None) or ("settings" in flags and flags["settings"].method)
    deciding = flags.keys() & {"find", "position"} & task.keywords
    options = task.options(**{key: flags[key] for key in deciding})
    (method,) = methods_from([method_named(name or options.default_method)], flags)
    return method if len(flags) < before else None


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(group: _ArgumentGroup, kind: type[Parameters], skip: Collection[str] = ()) -> None:
    for declared in kind.declarations():
        if declared.name not in skip:
            _add(group, declared, declared.choices, "")


def methods_from(kinds: list[type[Method]], given: dict[str, Any]) -> list[Method]:
    """Each kind with those parameters that it takes; they are removed from `given`."""
    values = {name: given.pop(name) for name in _takers() if name in given}
    for name in values:
        if not any(name in kind.model_fields for kind in kinds):
            raise InputError(
                f"{flag_of(name)} is no parameter of {' or '.join(k.title for k in kinds)}. "
                f"Leave it out, or choose a --method that takes it: {', '.join(_takers()[name])}."
            )
    return [kind(**{n: v for n, v in values.items() if n in kind.model_fields}) for kind in kinds]


def _takers() -> dict[str, dict[str, Declaration]]:
    takers: dict[str, dict[str, Declaration]] = {}
    for method in METHODS.values():
        for declared in method.declarations():
            takers.setdefault(declared.name, {})[method.name] = declared
    return takers


def _add(
    group: _ArgumentGroup, declared: Declaration, choices: tuple[Any, ...], remark: str
) -> None:
    how: dict[str, Any]
    if declared.type is bool:
        how = {"action": argparse.BooleanOptionalAction}
    elif choices:
        how = {"choices": choices, "type": declared.type}
    elif get_origin(declared.type) is dict:
        is_range = get_origin(get_args(declared.type)[1]) is tuple
        read = partial(_read_pair, is_range=is_range)
        form = "NAME=LOW:HIGH" if is_range else "NAME=NUMBER"
        how = {"action": _AddPairs, "type": read, "nargs": "+", "metavar": form}
    elif get_origin(declared.type) is tuple:
        how = {"nargs": "+", "metavar": "NAME"}
    elif declared.type in (int, float):
        plain = "N" if declared.type is int else "NUMBER"
        how = {"type": declared.type, "metavar": (declared.quantity or plain).upper()}
    else:
        how = {"metavar": "NAME"}
    value = declared.default
    if isinstance(value, bool):
        value = "yes" if value else "no"
    default = "" if value in (None, (), "") else f" Default: {value}."
    text = f"{declared.help}{default}{remark}".replace("%", "%%")
    group.add_argument(flag_of(declared.name), help=text, **how)


class _AddPairs(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | dict(values))


def _read_pair(text: str, is_range: bool) -> tuple[str, object]:
    name, _, value = text.rpartition("=")
    with suppress(ValueError):
        if name and is_range:
            low, high = (float(end) if end else None for end in value.split(":"))
            return name, (low, high)
        if name:
            return name, float(value)
    forms = (
        "NAME=NUMBER, such as intensity=500",
        "NAME=LOW:HIGH, such as frame=1000: or photons=:90",
    )
    raise argparse.ArgumentTypeError(f"write {forms[is_range]}, not {text!r}")


def _segment_flags(parser: ArgumentParser) -> None:
    _add_images(parser, ImageOptions).add_argument(
        "--tile-size", type=int, metavar="PIXELS", help="The side of a tile of a large image."
    )
    add_method_flags(parser)


def _measure_flags(parser: ArgumentParser) -> None:
    add, example = parser.add_argument, "'masks/{name}_cp_masks.png'"
    add("--labels", required=True, metavar="FILE", help=f"Each image's labels, such as {example}.")
    add("--nuclei", metavar="FILE", help="The labels of the cells' nuclei, likewise.")
    _add_images(parser, MeasureOptions)


def _add_images(parser: ArgumentParser, options: type[Options]) -> _ArgumentGroup:
    _add_inputs(parser, "IMAGE", "TIFF, OME-Zarr, CZI, ND2, LIF, PNG or JPEG files, or folders")
    add = parser.add_argument
    add("--outlines", nargs="+", choices=OUTLINES, help="Also write outlines for ImageJ or QuPath.")
    add("--discard-corrections", action="store_true", help="Replace labels that were corrected.")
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
    flags = {name.removesuffix("_column"): value for name, value in flags.items()}
    if TASKS[task].takes_method:
        flags["method"] = method_from(TASKS[task], flags)

    def tell(outcome: Outcome) -> None:
        show = terminal.complain if outcome.status == "failed" else terminal.say
        if outcome.status != "ignored":
            show(f"{outcome.name}: {outcome.message}")

    call = getattr(nd, f"{task}_files")
    with _connect(flags.pop("scheduler")) if "scheduler" in flags else nullcontext():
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


def _connect(address: str) -> AbstractContextManager[object]:
    """Make the cluster at `address` the current one."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs dask.distributed. Install napari-density[distributed]."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it runs, "
            "and write its address as tcp://HOST:PORT."
        ) from error


def _compare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--truth", metavar="IMAGE|COLUMN", help="The true labels, to score the methods against.")
    add("--baseline", action=argparse.BooleanOptionalAction, help="Add k-means. Default: yes.")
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
    flags = {name.removesuffix("_column"): value for name, value in flags.items()}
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
    add("labels", type=Path, help="Its labels, or a folder of labels named as the images are.")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="The settings to write.")
    add("--masks", type=Path, help="Where the labels are complete; a file or a folder, likewise.")
    add("--settings", type=Path, help="An earlier lesson, to whose examples these are added.")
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
