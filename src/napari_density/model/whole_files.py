"""Writing outputs whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from napari_density.model.errors import InputError

FilePath = str | PathLike[str]


def refuse_existing(path: Path) -> None:
    """Stop before an earlier output is lost."""
    if path.exists():
        raise InputError(
            f"{path} exists already. Choose another place, or ask to overwrite it "
            "(overwrite=True, or --overwrite)."
        )


@contextmanager
def written_whole(path: FilePath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path for a file or folder, and move it to `path` once the block succeeds."""
    target = Path(path)
    if not overwrite:
        refuse_existing(target)
    # The draft keeps the name's ending, by which libraries pick a format.
    draft = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    replaced = draft.with_name(f"{draft.name}.replaced")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(replaced)  # a folder cannot be renamed over another
        draft.replace(target)
        shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Choose a folder that is writable and has room."
        ) from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()
