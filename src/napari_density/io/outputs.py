"""The files of one run: they appear together, with a receipt for what they were made from."""

import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import disk_usage
from typing import Any

from napari_density.io import results as files
from napari_density.model import whole_files
from napari_density.model.errors import InputError
from napari_density.model.settings import UNRECORDED, Settings, package_version

RECEIPTS = ".napari-density"
"""The hidden folder, beside the results, that holds receipts and work in progress."""
_MOST_HASHED_BYTES = 2**27  # a larger file goes by its size and date
_OF_LABELS = {files.LABELS, files.LABEL_STORE, files.NUCLEI, files.NUCLEI_STORE}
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
        paths = list(map(self.path, endings := self.endings_from(origin)))
        is_whole = all(map(Path.exists, paths))
        return paths if is_whole and not (untouched and any(map(self.is_edited, endings))) else []

    def endings_from(self, origin: str | None) -> list[str]:
        """Those that the receipt lists, if it is for `origin`."""
        receipt = self.receipt
        return list(receipt["files"]) if origin and receipt.get("origin") == origin else []

    def is_edited(self, ending: str) -> bool:
        """Whether a file differs from what a run wrote. A copy has only another date."""
        path, receipt = self.path(ending), self.receipt
        made, digest = receipt["files"][ending], receipt.get("digests", {}).get(ending)
        if not path.exists() or (now := stamp(path)) == made:
            return False
        if not digest and path.suffix == ".tif":  # 0.3.0 kept none; an edit compresses otherwise
            return now[0] != made[0]
        return hash_content(path) != digest

    @property
    def correction(self) -> str | None:
        """The hash of the labels and nuclei, if any were edited, or saved as a correction."""
        receipt = self.receipt
        own = [e for e in receipt.get("files", ()) if e in _OF_LABELS and self.path(e).exists()]
        is_corrected = receipt.get("by_hand") or any(map(self.is_edited, own))
        return " ".join(hash_content(self.path(e)) for e in own if is_corrected) or None

    def refuse_loss(self, kinds: Mapping[str, str], origin: str | None, overwrite: bool) -> None:
        """Stop if files of these endings and kinds would lose any that are not from `origin`."""
        others = set() if overwrite else set(self.receipt.get("files", ()))
        own = [] if overwrite else self.endings_from(origin)
        for ending in files.sort_endings((others | kinds.keys()).difference(own)):
            whole_files.refuse_loss(self.path(ending), overwrite, kinds.get(ending, ""))

    @contextmanager
    def drafted(
        self, origin: str | None, overwrite: bool, record: Mapping[str, object] = {}
    ) -> Iterator[Path]:
        """Yield a hidden folder to fill with files named by their endings, then publish them.

        What `record` holds by then is kept in the receipt. With a "correction", the labels stay.
        """
        with drafting_in(self.folder, self.name) as draft:
            yield draft
            whole_files.require_own(draft)
            made = {ending: draft / ending for ending in list_drafts(draft)}
            earlier = self.receipt
            old = {ending for ending in earlier.get("files", ()) if self.path(ending).exists()}
            kept = {e for e in old if self.is_edited(e) or whole_files.find_input(self.path(e))}
            if overwrite:  # of the files that it does not write, outdated ones of its kind go
                is_alike = (files.POINTS in made) == (files.POINTS in earlier.get("files", ()))
                kept = (kept if is_alike else old) - made.keys()
            else:
                self.refuse_loss(dict.fromkeys(made, ""), origin, overwrite)
                kept |= old - made.keys()
            kept |= (labels := _OF_LABELS if record.get("correction") else set())
            own = {ending: path for ending, path in made.items() if ending not in kept}
            listed = files.sort_endings({*own, *old & (labels if overwrite else kept)})
            known = {"origin": origin, "version": package_version(), **record}
            for key, describe in ("files", stamp), ("digests", hash_content):
                before = earlier.get(key, {})
                known[key] = {e: describe(own[e]) if e in own else before.get(e) for e in listed}
            (receipt := draft / ".receipt").write_text(json.dumps(known))
            # The receipt is first to come and last to go, so it never lists another run's file.
            changed = files.sort_endings((old | own.keys()) - kept)
            moves = {self.path(ending): own.get(ending) for ending in changed}
            whole_files.publish(draft, {receipt_path(self.folder, self.name): receipt} | moves)


@contextmanager
def drafting_in(folder: Path, name: str) -> Iterator[Path]:
    """A draft for the output `name` of a folder. A full disk raises `CannotWrite`."""
    require_writable(folder)
    try:
        with whole_files.drafting(whole_files.draft_place(folder / RECEIPTS, name)) as draft:
            yield draft
    except (OSError, InputError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        # NumPy reports a short write without an error number.
        if isinstance(cause, OSError) and (cause.errno in _NO_ROOM or not disk_usage(folder).free):
            raise _cannot_write(folder, cause) from error
        raise


def list_drafts(drafts: Path) -> list[str]:
    """The files of a draft, the settings last."""
    return files.sort_endings(
        {path.name for path in drafts.iterdir() if not path.name.startswith(".")}
    )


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


def content_digest(path: Path) -> str:
    """Changes when the input does, or the file beside it in which Picasso keeps the pixel size."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    parts = filter(Path.exists, [path, path.with_suffix(".yaml")])
    is_slow = {part: part.is_dir() or part.stat().st_size > _MOST_HASHED_BYTES for part in parts}
    return " ".join(str(stamp(part)) if is_slow[part] else hash_content(part) for part in is_slow)


def hash_content(path: Path) -> str:
    """Of a file, or of the visible files in a store."""
    if path.is_dir():
        parts = sorted((part.name, hash_content(part)) for part in path.glob("[!.]*"))
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_output(path: Path) -> bool:
    """Whether a run wrote this file, so that it is no input for the next."""
    if receipt_path(path.parent, path.name).exists():
        return True
    for cut in (place for place, letter in enumerate(path.name) if letter == "_"):
        outputs, ending = Outputs(path.parent, path.name[:cut]), path.name[cut + 1 :]
        if receipt := outputs.receipt:
            if ending in receipt.get("files", ()):
                return True
        elif ending in files.ENDINGS and outputs.path(files.TABLE).exists():  # but no receipt
            with suppress(InputError):
                return bool(Settings.load(outputs.path(files.SETTINGS)).resolved)
    return False


def require_writable(folder: Path) -> None:
    """Make the folder, and find out before the work whether it takes files."""
    try:
        (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
        for place in (folder, folder / RECEIPTS):
            tempfile.TemporaryFile(dir=place).close()
    except OSError as error:
        raise _cannot_write(folder, error) from error


def _cannot_write(folder: Path, error: OSError) -> CannotWrite:
    return CannotWrite(
        f"Cannot write to {folder}: {error.strerror or error}. Earlier results are unharmed. "
        "Make room, or choose a folder that is writable, and run again."
    )
