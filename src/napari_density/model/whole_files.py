"""Writing outputs whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from napari_density.model.errors import InputError

FilePath = str | PathLike[str]
_OWN, _REPLACED = ".own", ".replaced"


def refuse_existing(path: Path) -> None:
    """Stop before an earlier output is lost."""
    if path.exists():
        raise InputError(
            f"{path} exists already. Choose another place, or ask to overwrite it "
            "(overwrite=True, or --overwrite)."
        )


@dataclass(frozen=True)
class Draft:
    """A hidden folder in which one run builds its output."""

    folder: Path

    def require_own(self) -> None:
        """Call before publishing. Writers make missing folders anew, so files may be missing."""
        if not (self.folder / _OWN).exists():
            raise InputError(
                "Another run began to write the same results, and has taken over. Let it finish, "
                "or choose another place."
            )


@contextmanager
def drafting(place: Path) -> Iterator[Draft]:
    """Yield a new draft in the hidden folder `place`, and discard the others there.

    They are from a run that was killed, or from one that will now fail `require_own`.
    """
    draft = Draft(place / uuid.uuid4().hex[:8])
    try:
        draft.folder.mkdir(parents=True)
        for other in set(place.iterdir()) - {draft.folder}:
            _discard(other)
        (draft.folder / _OWN).touch()
        yield draft
    finally:
        _discard(draft.folder)
        with suppress(OSError):  # another run's draft is in it
            place.rmdir()


def _discard(folder: Path) -> None:
    with suppress(OSError):
        (folder / _OWN).unlink()  # first, so that no owner publishes what is half gone
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def written_whole(path: FilePath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path for a file or folder, and move it to `path` once the block succeeds."""
    target = Path(path)
    if not overwrite:
        refuse_existing(target)
    try:
        with drafting(target.with_name(f".partial-{target.name}")) as draft:
            made = draft.folder / target.name  # libraries pick a format by the name's ending
            yield made
            draft.require_own()
            if not overwrite:
                refuse_existing(target)  # it may have appeared meanwhile
            if made.is_dir() and target.is_dir():
                target.rename(draft.folder / _REPLACED)  # a folder cannot be renamed over another
            made.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Choose a folder that is writable and has room."
        ) from error
