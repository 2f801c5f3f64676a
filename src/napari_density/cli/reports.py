"""The commands `resolution`, `explain` and `compare`, which report on one file."""

from argparse import ArgumentParser, BooleanOptionalAction
from functools import partial
from pathlib import Path
from typing import Any

import napari_density as nd
from napari_density.cli.flags import (
    add_common_flags,
    add_image_flags,
    add_method_flags,
    add_point_flags,
    flag_of,
    method_from,
    methods_from,
    settle_point_flags,
)
from napari_density.cli.program import Command, Flags, Terminal
from napari_density.io.figures import report_paths, save_figure
from napari_density.methods import MAIN_METHODS, method_named
from napari_density.model.errors import InputError
from napari_density.model.whole_files import refuse_loss, stem
from napari_density.tasks import CLUSTER, SEGMENT, find_task

_REPORT_TABLES = {
    "resolution": ["resolution"],
    "explain": ["parameters"],
    "compare": ["comparison", "agreement"],
}


def _compare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--truth", metavar="IMAGE|COLUMN", help="The true labels, to score the methods against.")
    add("--baseline", action=BooleanOptionalAction, help="Whether to add k-means. Default: yes.")
    _add_flags(parser, several=True)


def _add_flags(parser: ArgumentParser, several: bool = False) -> None:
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


RESOLUTION = Command(_add_flags, partial(_report, "resolution"))
EXPLAIN = Command(_add_flags, partial(_report, "explain"))
COMPARE = Command(_compare_flags, partial(_report, "compare"))
