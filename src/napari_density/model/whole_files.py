"""Writing outputs whole or not at all."""

import os
import platform
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import psutil

from napari_density.model.errors import InputError

FilePath = str | PathLike[str]
_OWNER = ".own"
"""The file in a draft that names the machine and the process at work on it."""


def refuse_existing(path: Path) -> None:
    """Stop before an earlier output is lost."""
    if path.exists():
        raise InputError(
            f"{path} exists already. Choose another place, or ask to overwrite it "
            "(overwrite=True, or --overwrite)."
        )


def short_name(name: str) -> str:
    """Eight characters that stand for a name in hidden paths, since Windows allows only 260."""
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def draft_place(folder: Path, name: str) -> Path:
    """The hidden folder for the drafts of the output `name`."""
    return folder / f".partial-{short_name(name)}"


@dataclass(frozen=True)
class Draft:
    """A hidden folder in which one run builds its output."""

    folder: Path

    def require_own(self) -> None:
        """Call before publishing. Writers make missing folders anew, so files may be missing."""
        if not (self.folder / _OWNER).exists():
            raise InputError(
                "Another run began to write the same results, and has taken over. Let it finish, "
                "or choose another place."
            )


@contextmanager
def drafting(place: Path) -> Iterator[Draft]:
    """Yield a new draft in the hidden folder `place`, and discard the others there.

    They are from a run that was killed, or from one that will now fail `require_own`.
    """
    draft = Draft(place / secrets.token_hex(2))
    try:
        draft.folder.mkdir(parents=True)
        (draft.folder / _OWNER).write_text(f"{platform.node()} {os.getpid()}", encoding="utf-8")
        for other in set(place.iterdir()) - {draft.folder}:
            _discard(other)
        yield draft
    finally:
        _discard(draft.folder)


def discard_abandoned(folder: Path) -> None:
    """Remove the drafts in `folder` that no living process works on."""
    for draft in list(folder.glob("*.partial*/*")):
        owner = ""
        with suppress(OSError):
            owner = (draft / _OWNER).read_text(encoding="utf-8")
        host, _, process = owner.rpartition(" ")
        if not owner or (host == platform.node() and not psutil.pid_exists(int(process))):
            _discard(draft)


def _discard(draft: Path) -> None:
    with suppress(OSError):
        (draft / _OWNER).unlink()  # first, so that no owner publishes what is half gone
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):  # another run's draft is in it
        draft.parent.rmdir()


def replace_together(drafts: Mapping[Path, Path | None], aside: Path) -> None:
    """Put each draft in the place of its target, or on failure put everything back.

    A target with no draft is removed. Earlier files leave in reverse order and new ones arrive in
    order, so wherever this is killed, the last target is present only with all of its set.
    The earlier files wait in the folder `aside`, where they stay if they cannot be put back.
    """
    waiting = aside / secrets.token_hex(2)
    leaving = [(target, waiting / target.name) for target in reversed(list(drafts))]
    moves = [move for move in leaving if os.path.lexists(move[0])]
    if moves:
        waiting.mkdir(parents=True)
    moves += [(draft, target) for target, draft in drafts.items() if draft]
    for done, (source, destination) in enumerate(moves):
        try:
            source.rename(destination)
        except BaseException as error:
            _move_back(moves[:done], waiting)
            if isinstance(error, PermissionError):
                raise InputError(
                    f"Cannot replace {source if source in drafts else destination}: "
                    f"{error.strerror or error}. Close it in any program that has it open, and run "
                    "again. The earlier results are as they were."
                ) from error
            raise
    shutil.rmtree(aside, ignore_errors=True)


def _move_back(moves: list[tuple[Path, Path]], waiting: Path) -> None:
    for earlier, moved in reversed(moves):
        with suppress(OSError):  # the others are still wanted back
            moved.rename(earlier)
    if waiting.exists() and any(waiting.iterdir()):
        raise InputError(f"Cannot replace the earlier results. Some of them are now in {waiting}.")
    for folder in (waiting, waiting.parent):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def written_whole(path: FilePath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path for a file or folder, and move it to `path` once the block succeeds."""
    target = Path(path)
    if not overwrite:
        refuse_existing(target)
    try:
        if (target.parent / _OWNER).exists():  # it is part of a draft already
            yield target
            return
        with drafting(draft_place(target.parent, target.name)) as draft:
            made = draft.folder / target.name  # libraries pick a format by the name's ending
            yield made
            draft.require_own()
            if not overwrite:
                refuse_existing(target)  # it may have appeared meanwhile
            if made.is_dir() and target.is_dir():  # a folder cannot be renamed over another
                replace_together({target: made}, draft.folder / ".earlier")
            else:
                made.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Choose a folder that is writable "
            "and has room, and close the file in any program that has it open."
        ) from error
