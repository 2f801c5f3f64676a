"""The command `demo`."""

from argparse import ArgumentParser
from pathlib import Path

from napari_density.cli.folders import run_on_files
from napari_density.cli.program import Command, Flags, Terminal
from napari_density.images.files import is_image
from napari_density.layers.samples import SAMPLES, sample_path

_DEMO_FOLDER = "napari-density-demo"


def _add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sample", nargs="?", default="nuclei_2d", choices=SAMPLES, help="Default: nuclei_2d.")
    add("-o", "--output", type=Path, metavar="DIR", help="Write the results here; open no window.")
    add("--overwrite", action="store_true", help="Replace other results of the same name.")


def _run(flags: Flags, terminal: Terminal) -> bool:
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


DEMO = Command(_add_flags, _run)
