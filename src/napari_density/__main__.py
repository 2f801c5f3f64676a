"""`python -m napari_density` is the `napari-density` command."""

from napari_density.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
