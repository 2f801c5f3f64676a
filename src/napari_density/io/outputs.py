"""The files of one run: they appear together, with a receipt for what they were made from."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_density.io.results import ENDINGS, SETTINGS, TABLE, in_order
from napari_density.model.errors import InputError
from napari_density.model.settings import UNRECORDED, Settings, package_version
from napari_density.model.whole_files import (
    Draft,
    draft_place,
    drafting,
    refuse_existing,
    replace_together,
    short_name,
)

RECEIPTS = ".napari-density"
"""The hidden folder, beside the results, that holds receipts and work in progress."""
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}


class CannotWrite(InputError):
    """The output folder takes no more, so there is no use in going on to other files."""


@dataclass(frozen=True)
class Outputs:
    """The place of the files `folder/name_*`."""

    folder: Path
    name: str

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.name}_{ending}"

    @property
    def receipt(self) -> dict[str, Any]:
        return read_receipt(self.folder, self.name)

    def files_from(self, origin: str, untouched: bool) -> list[Path]:
        """The files, if all were made from `origin`; if `untouched`, none edited since."""
        receipt = self.receipt
        stamps = receipt.get("files", {}) if receipt.get("origin") == origin else {}
        paths = {self.path(ending): made for ending, made in stamps.items()}
        whole = all(p.exists() and (not untouched or stamp(p) == s) for p, s in paths.items())
        return list(paths) if whole else []

    def refuse_others(self, endings: Iterable[str], origin: str | None) -> None:
        """Stop if a file is in the way that an unfinished run on `origin` did not leave."""
        receipt = self.receipt
        same = (
            origin and receipt.get("origin") == origin and receipt["version"] == package_version()
        )
        for ending in in_order({*endings, *receipt.get("files", ())}):
            if not (same and ending in receipt["files"]):
                refuse_existing(self.path(ending))

    @contextmanager
    def drafted(
        self, origin: str | None, overwrite: bool, record: Mapping[str, Any] = {}
    ) -> Iterator[Path]:
        """Yield a hidden folder to fill with files named by their endings, then publish them.

        What `record` holds by then is kept in the receipt.
        """
        with drafting_in(self.folder, self.name) as draft:
            yield draft.folder
            draft.require_own()
            endings = drafted_endings(draft.folder)
            if not overwrite:
                self.refuse_others(endings, origin)
            stamps = {ending: stamp(draft.folder / ending) for ending in endings}
            if not overwrite:  # what an earlier run on the same origin wrote stays
                stamps = self.receipt.get("files", {}) | stamps
                stamps = {e: s for e, s in stamps.items() if e in endings or self.path(e).exists()}
            known = {"origin": origin, "version": package_version(), "files": stamps, **record}
            (draft.folder / ".receipt").write_text(json.dumps(known))
            # The receipt is first to come and last to go, so it never lists another run's file.
            moves: dict[Path, Path | None] = {
                receipt_path(self.folder, self.name): draft.folder / ".receipt"
            }
            for ending in in_order({*endings, *self.receipt.get("files", ())}):
                if overwrite or not self.path(ending).exists():  # else it is the same, or edited
                    moves[self.path(ending)] = draft.folder / ending if ending in endings else None
            publish(draft, moves, self.folder, self.name)


@contextmanager
def drafting_in(folder: Path, name: str) -> Iterator[Draft]:
    """A draft for the output `name` of a folder. A full disk raises `CannotWrite`."""
    require_writable(folder)
    try:
        with drafting(draft_place(folder / RECEIPTS, name)) as draft:
            yield draft
    except (OSError, InputError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if isinstance(cause, OSError) and _is_out_of_room(cause, folder):
            raise _cannot_write(folder, cause) from error
        raise


def publish(draft: Draft, moves: Mapping[Path, Path | None], folder: Path, name: str) -> None:
    """Move the files of a draft to their places, all or none."""
    draft.require_own()
    replace_together(moves, folder / RECEIPTS / f"earlier-{short_name(name)}")


def drafted_endings(drafts: Path) -> list[str]:
    """The files of a draft, the settings last."""
    return in_order({path.name for path in drafts.iterdir() if not path.name.startswith(".")})


def receipt_path(folder: Path, name: str) -> Path:
    return folder / RECEIPTS / f"{name}.receipt"


def read_receipt(folder: Path, name: str) -> dict[str, Any]:
    """Empty if there is none, or it is damaged."""
    try:
        return {"version": UNRECORDED, **json.loads(receipt_path(folder, name).read_bytes())}
    except (OSError, ValueError, TypeError):
        return {}


def stamp(path: Path) -> list[int]:
    """The bytes and the last change of a file, or of all files in a store."""
    inside = (Path(root, name) for root, _, names in os.walk(path) for name in names)
    states = [file.stat() for file in (inside if path.is_dir() else [path])]
    return [sum(s.st_size for s in states), max((s.st_mtime_ns for s in states), default=0)]


def is_output(path: Path) -> bool:
    """Whether a run wrote this file, so that it is no input for the next."""
    if receipt_path(path.parent, path.name).exists():
        return True
    for cut in (place for place, letter in enumerate(path.name) if letter == "_"):
        outputs, ending = Outputs(path.parent, path.name[:cut]), path.name[cut + 1 :]
        if receipt := outputs.receipt:
            if ending in receipt.get("files", ()):
                return True
        elif ending in ENDINGS and outputs.path(TABLE).exists():  # the receipts were left behind
            with suppress(InputError):
                return bool(Settings.load(outputs.path(SETTINGS)).resolved)
    return False


def require_writable(folder: Path) -> None:
    """Make the folder, and find out before the work whether it takes files."""
    try:
        (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
        for place in (folder, folder / RECEIPTS):
            tempfile.TemporaryFile(dir=place).close()
    except OSError as error:
        raise _cannot_write(folder, error) from error


def _is_out_of_room(error: OSError, folder: Path) -> bool:
    # NumPy reports a short write without an error number.
    return error.errno in _NO_ROOM or shutil.disk_usage(folder).free == 0


def _cannot_write(folder: Path, error: OSError) -> CannotWrite:
    return CannotWrite(
        f"Cannot write to {folder}: {error.strerror or error}. Earlier results are unharmed. "
        "Make room, or choose a folder that is writable, and run again."
    )
