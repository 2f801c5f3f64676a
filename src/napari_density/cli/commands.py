"""From parsed flags to the public calls."""

import glob
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import napari_density as nd
from napari_density.cli.declared import flag_of, methods_from
from napari_density.cli.terminal import Terminal
from napari_density.io.figures import report_paths, save_figure
from napari_density.io.images import is_image
from napari_density.io.sources import stem
from napari_density.methods import DEFAULT_METHODS, MAIN_METHODS, method_named
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions
from napari_density.model.point_table import ROLES
from napari_density.model.settings import Task
from napari_density.pipeline.folders.file_job import Outcome
from napari_density.pipeline.folders.recipe import READING_KEYWORDS

Flags = dict[str, Any]
"""The flags that no step has used yet. What is left in the end are a call's keywords."""

_IMAGE_FLAGS = {"axes", "spacing", "mask", "frame", *ImageOptions.model_fields}
_CONNECT_SECONDS = 15
_DEMO_FOLDER = "napari-density-demo"
_REPORT_TABLES = {
    "resolution": ["resolution"],
    "explain": ["parameters"],
    "compare": ["comparison", "agreement"],
}


def run(arguments: Namespace) -> bool:
    """Whether all went well."""
    flags = vars(arguments)
    command, refuse = flags.pop("command"), flags.pop("refuse")
    if "reuse" in flags and "settings" not in flags:
        refuse("--reuse says what to take from saved settings, so it needs --settings")
    if "threads" in flags:
        nd.set_threads(flags.pop("threads"))
    if "settings" in flags:
        saved = nd.Settings.load(flags["settings"])
        flags["settings"] = saved.reusing(flags.pop("reuse", saved.reuse))
    if command == "demo" and not _demo_needs_files(flags):
        return True
    with Terminal(flags.pop("quiet", False)) as terminal:
        if command in _REPORT_TABLES:
            _report(command, flags, terminal)
            return True
        if command == "demo":
            command = "segment" if is_image(flags["inputs"][0]) else "cluster"
        return _files(command, flags, terminal)


def _demo_needs_files(flags: Flags) -> bool:
    """Open the window if one can open; else turn the flags into those for the sample's file."""
    from napari_density.layers.samples import sample_path
    from napari_density.widgets.demo import open_demo, why_no_window

    sample = flags.pop("sample")
    if "output" not in flags:
        if (reason := why_no_window()) is None:
            open_demo(sample)
            return False
        print(f"{reason} The sample's results are written as files instead.")
    flags.setdefault("output", Path(_DEMO_FOLDER))
    flags["inputs"] = [sample_path(sample)]
    return True


def _files(task: Task, flags: Flags, terminal: Terminal) -> bool:
    inputs = [path for given in flags.pop("inputs") for path in _matches(given)]
    output, method = flags.pop("output"), _method(task, flags)
    _settle_point_flags(flags)

    def tell(outcome: Outcome) -> None:
        show = terminal.complain if outcome.status == "failed" else terminal.say
        show(f"{outcome.name}: {outcome.message}")

    call = nd.segment_files if task == "segment" else nd.cluster_files
    with _connected(flags.pop("scheduler", None)):
        batch = call(inputs, output, method, progress=terminal.progress, on_file=tell, **flags)
    if len(batch.outcomes) > 1 or batch.combined:
        (terminal.complain if batch.failed else terminal.say)(batch.summary)
    if batch.combined:
        terminal.say(f"Results are in {batch.combined.parent}, all tables in {batch.combined.name}")
    elif written := batch.outcomes[0].files:
        _say_where(list(written), terminal)
    return not batch.failed


def _matches(given: Path) -> list[Path]:
    """Windows' shells leave *.tif for the program to expand."""
    found = [] if given.exists() else sorted(glob.glob(str(given)))  # noqa: PTH207
    return [Path(path) for path in found] or [given]


def _report(command: str, flags: Flags, terminal: Terminal) -> None:
    path, output, overwrite = flags.pop("input"), flags.pop("output"), flags.pop("overwrite", False)
    paths = report_paths(output, stem(path), _REPORT_TABLES[command], overwrite)
    task: Task = "segment" if is_image(path) else "cluster"
    own: Flags = {name: flags.pop(name) for name in ("truth", "baseline") if name in flags}
    if command == "compare":
        names = [name for given in flags.pop("methods", ()) for name in given.split(",")]
        own["methods"] = methods_from(
            list(map(method_named, names) if names else MAIN_METHODS), flags
        )
    else:
        own["method"] = _method(task, flags)
    for name in sorted(flags.keys() - {"settings", "unit"}):
        if (name in _IMAGE_FLAGS) != (task == "segment"):
            kind = "an image" if task == "segment" else "a table"
            raise InputError(f"{path} is {kind}, so {flag_of(name)} does not apply. Leave it out.")
    _settle_point_flags(flags)
    data: Any = path
    if task == "cluster":
        data = nd.read_points(path, **{n: flags.pop(n) for n in READING_KEYWORDS if n in flags})
    keywords: Flags = own | flags | {"progress": terminal.progress}

    if command == "explain":
        explanation = nd.explain(data, **keywords)
        save_figure(explanation.figure(), paths[0], overwrite=overwrite)
        terminal.say(" ".join([f"The plots mark {explanation.method!r}.", *explanation.notes]))
        _say_where(paths[:1], terminal)
        return
    report = (nd.compare if command == "compare" else nd.resolution_report)(data, **keywords)
    report.save(output, stem(path), overwrite=overwrite)
    if command == "compare":
        shown = report.table[report.table["error"] == ""].drop(columns="error")
        terminal.say(shown.to_string(index=False, float_format="{:.3f}".format))
    terminal.say(report.summary)
    _say_where(paths, terminal)


def _say_where(paths: list[Path], terminal: Terminal) -> None:
    terminal.say(f"Results are in {paths[0].parent.absolute()}: {', '.join(p.name for p in paths)}")


def _method(task: Task, flags: Flags) -> Method | None:
    """None if no flag speaks of it."""
    before = len(flags)
    name = flags.pop("method", None) or ("settings" in flags and flags["settings"].method)
    (method,) = methods_from([method_named(name) if name else DEFAULT_METHODS[task]], flags)
    return method if len(flags) < before else None


def _settle_point_flags(flags: Flags) -> None:
    for role in ROLES:
        if f"{role}_column" in flags:
            flags[role] = flags.pop(f"{role}_column")
    if "region" in flags:
        from napari_density.io.regions import read_region

        flags["region"] = read_region(flags["region"])


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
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
