"""The files of one run: they appear together, with a receipt for what they were made from."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_density.io.results import ENDINGS, SETTINGS
from napari_density.model.errors import InputError
from napari_density.model.whole_files import drafting, refuse_existing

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

    def finished(self, origin: str, untouched: bool) -> list[Path]:
        """The files, if all were made from `origin`; if `untouched`, none edited since."""
        receipt = read_receipt(self.folder, self.name)
        stamps = receipt.get("files", {}) if receipt.get("origin") == origin else {}
        paths = {self.path(ending): made for ending, made in stamps.items()}
        whole = all(p.exists() and (not untouched or stamp(p) == s) for p, s in paths.items())
        return list(paths) if whole else []

    def refuse_others(self, endings: Iterable[str], origin: str | None) -> None:
        """Stop if a file is in the way that an unfinished run on `origin` did not leave."""
        receipt = read_receipt(self.folder, self.name)
        ours = receipt.get("files", {}) if origin and receipt.get("origin") == origin else {}
        for ending in {*endings, *receipt.get("files", ())} - {*ours}:
            refuse_existing(self.path(ending))

    @contextmanager
    def drafted(self, origin: str | None, overwrite: bool) -> Iterator[Path]:
        """Yield a hidden folder to fill with files named by their endings, then publish them."""
        require_writable(self.folder)
        try:
            with drafting(self.folder / RECEIPTS / f"{self.name}.partial") as draft:
                yield draft.folder
                draft.require_own()
                self._publish(draft.folder, origin, overwrite)
        except (OSError, InputError) as error:
            cause = error if isinstance(error, OSError) else error.__cause__
            if isinstance(cause, OSError) and _is_out_of_room(cause, self.folder):
                raise _cannot_write(self.folder, cause) from error
            raise

    def _publish(self, drafts: Path, origin: str | None, overwrite: bool) -> None:
        """Wherever this is killed, a receipt never lists a file of another run as present."""
        endings = drafted_endings(drafts)
        if not overwrite:
            self.refuse_others(endings, origin)
        stamps = {ending: stamp(drafts / ending) for ending in endings}
        (drafts / "receipt").write_text(json.dumps({"origin": origin, "files": stamps}))
        earlier = {*endings, *read_receipt(self.folder, self.name).get("files", ())}
        for ending in sorted(earlier if overwrite else (), key=SETTINGS.__ne__):
            if self.path(ending).exists():
                self.path(ending).rename(drafts / f"replaced-{ending}")
        (drafts / "receipt").replace(receipt_path(self.folder, self.name))
        for ending in endings:
            if not self.path(ending).exists():  # what an unfinished run left is the same
                (drafts / ending).rename(self.path(ending))


def drafted_endings(drafts: Path) -> list[str]:
    """The files of a draft, the settings last."""
    names = sorted(path.name for path in drafts.iterdir() if not path.name.startswith("."))
    return sorted(names, key=SETTINGS.__eq__)


def receipt_path(folder: Path, name: str) -> Path:
    return folder / RECEIPTS / f"{name}.receipt"


def read_receipt(folder: Path, name: str) -> dict[str, Any]:
    """Empty if there is none, or it is damaged."""
    try:
        return dict(json.loads(receipt_path(folder, name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def stamp(path: Path) -> list[int]:
    """The bytes and the last change of a file, or of all files in a store."""
    inside = (Path(root, name) for root, _, names in os.walk(path) for name in names)
    states = [file.stat() for file in (inside if path.is_dir() else [path])]
    return [sum(s.st_size for s in states), max((s.st_mtime_ns for s in states), default=0)]


def is_output(path: Path) -> bool:
    """Whether a run wrote this file, so that it is no input for the next."""
    names = [path.name.removesuffix(f"_{e}") for e in ENDINGS if path.name.endswith(f"_{e}")]
    witnesses = [receipt_path(path.parent, name) for name in [*names, path.name]]
    witnesses += [path.with_name(f"{name}_{SETTINGS}") for name in names]
    return any(witness.exists() for witness in witnesses)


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
