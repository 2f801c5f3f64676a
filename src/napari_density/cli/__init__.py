"""From the arguments of `napari-density` to what the user sees, and to its exit status.

The commands are imported only once one is chosen, so that --help is quick.
"""

import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tqdm import tqdm

import napari_density as nd
from napari_density.model.errors import InputError
from napari_density.model.whole_files import expand_home, reading

_BAR = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"

FAILED, INTERRUPTED = 1, 130

Flags = dict[str, Any]
"""The flags that no step has used yet. What is left in the end are a call's keywords."""


class Terminal:
    """Lines of text above a progress bar. A log file gets the lines alone."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        hidden = quiet or None  # None leaves it to tqdm, which looks for a terminal
        self._bar = tqdm(total=1, bar_format=_BAR, leave=False, disable=hidden, miniters=0)

    def close(self) -> None:
        self._bar.close()

    def progress(self, share: float, message: str) -> None:
        self._bar.set_description_str(message, refresh=False)
        self._bar.update(share - self._bar.n)

    def say(self, line: str) -> None:
        if not self._quiet:
            tqdm.write(line, sys.stdout)
            sys.stdout.flush()

    def say_where(self, paths: Sequence[Path]) -> None:
        self.say(f"Results are in {paths[0].parent.absolute()}: {', '.join(p.name for p in paths)}")

    def complain(self, line: str) -> None:
        tqdm.write(f"napari-density: {line}", sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A mistake in the flags exits with 2."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console that lacks µ or × must not end the run
            stream.reconfigure(errors="replace")
    try:
        run, flags = parse(list(sys.argv[1:] if argv is None else argv))
        if "threads" in flags:
            nd.set_threads(flags.pop("threads"))
        flags = expand_home(flags)
        given = [value for name, value in flags.items() if name not in ("output", "inputs")]
        if "settings" in flags:
            saved = nd.Settings.load(flags["settings"])
            flags["settings"] = saved.reusing(flags.pop("reuse", saved.reuse))
        with reading(given), closing(Terminal(flags.pop("quiet", False))) as terminal:
            return 0 if run(flags, terminal) else FAILED
    except InputError as error:
        print(f"napari-density: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("napari-density: Stopped. Run it again to finish the rest.", file=sys.stderr)
        return INTERRUPTED


Run = Callable[[Flags, Terminal], bool]
"""Returns whether all went well."""
Command = tuple[Callable[[ArgumentParser], None], Run]
"""What adds its flags, and what runs it."""

_USAGE = {
    "segment": ("IMAGE... -o DIR", "find and measure the objects in images"),
    "measure": ("IMAGE... --labels FILE -o DIR", "measure any labels"),
    "teach": ("IMAGES LABELS -o FILE", "learn to find objects from examples"),
    "cluster": ("TABLE... -o DIR", "find and measure the clusters of points"),
    "resolution": ("FILE -o DIR", "show how parameters depend on sampling"),
    "explain": ("FILE -o DIR", "draw the plots from which to choose parameters"),
    "compare": ("FILE -o DIR", "run several methods on one file, side by side"),
    "demo": ("[SAMPLE]", "open napari on a sample, or write the sample's results"),
}


def parse(argv: list[str]) -> tuple[Run, Flags]:
    """The command and its flags. Those not given are absent, so saved settings can fill them."""
    parser = ArgumentParser(
        prog="napari-density",
        description="Segment images and cluster points by density.",
        epilog="napari-density COMMAND --help lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=version("napari-density"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (usage, summary) in _USAGE.items():
        commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"napari-density {name} {usage} [flags]",
            argument_default=SUPPRESS,
            allow_abbrev=False,
        )
    name = parser.parse_args(argv[:1] or ["--help"]).command
    add_flags, run = resolve_name(f"{__package__}.commands:COMMANDS")[name]
    add_flags(own := commands.choices[name])
    flags = vars(own.parse_intermixed_args(argv[1:]))
    if "reuse" in flags and "settings" not in flags:
        own.error("--reuse says what to take from saved settings, so it needs --settings")
    return run, flags
