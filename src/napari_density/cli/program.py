"""From the arguments of `napari-density` to its exit status."""

import sys
from collections.abc import Sequence
from contextlib import closing

import napari_density as nd
from napari_density.cli.parser import parse
from napari_density.cli.terminal import Terminal
from napari_density.model.errors import InputError
from napari_density.model.inputs import expand_home, reading

FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A mistake in the flags exits with 2."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console that lacks µ or × must not end the run
            stream.reconfigure(errors="replace")
    try:
        command, flags = parse(list(sys.argv[1:] if argv is None else argv))
        if "threads" in flags:
            nd.set_threads(flags.pop("threads"))
        flags = expand_home(flags)
        given = [value for name, value in flags.items() if name not in ("output", "inputs")]
        if "settings" in flags:
            saved = nd.Settings.load(flags["settings"])
            flags["settings"] = saved.reusing(flags.pop("reuse", saved.reuse))
        with reading(given), closing(Terminal(flags.pop("quiet", False))) as terminal:
            return 0 if command.run(flags, terminal) else FAILED
    except InputError as error:
        print(f"napari-density: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("napari-density: Stopped. Run it again to finish the rest.", file=sys.stderr)
        return INTERRUPTED
