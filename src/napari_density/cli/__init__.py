"""The `napari-density` command."""

import sys
from collections.abc import Sequence

from napari_density.cli.parser import parse
from napari_density.model.errors import InputError

FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A mistake in the flags exits with 2."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console that lacks µ or × must not end the run
            stream.reconfigure(errors="replace")
    try:
        arguments = parse(list(sys.argv[1:] if argv is None else argv))
        from napari_density.cli.commands import run

        return 0 if run(arguments) else FAILED
    except InputError as error:
        print(f"napari-density: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("napari-density: Stopped. Run it again to finish the rest.", file=sys.stderr)
        return INTERRUPTED
