"""The command `teach`."""

from argparse import ArgumentParser
from pathlib import Path

from napari_density.cli.program import Command, Flags, Terminal
from napari_density.images.files import is_image
from napari_density.images.teaching.lesson import read_lesson
from napari_density.images.teaching.teach import teach
from napari_density.model.errors import InputError
from napari_density.model.whole_files import protect, refuse_loss, stem

_ENDINGS = "", "_labels", "_mask", "_masks", "_cp_masks", " examples"


def _add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, help="An image, or a folder of them.")
    add(
        "labels", type=Path, help="Its labels, or a folder of label images named as the images are."
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="The settings to write.")
    add(
        "--masks",
        type=Path,
        help="Where the labels are complete; a file or a folder, as for labels.",
    )
    add("--axes", help="A letter for each axis, from TZYXCS, in place of the file's own.")
    add("--spacing", nargs="+", type=float, metavar="SIZE", help="The pixel size: [Z] Y X, or one.")
    add("--unit", help="The unit of the spacing, such as um.")
    add("--overwrite", action="store_true", help="Replace a file of the same name.")
    add("--threads", type=int, metavar="N", help="Default: as many as there are cores.")
    add("-q", "--quiet", action="store_true", help="Print nothing but errors.")


def _run(flags: Flags, terminal: Terminal) -> bool:
    output, overwrite = flags.pop("output"), flags.pop("overwrite", False)
    place, outlines, masks = flags.pop("images"), flags.pop("labels"), flags.pop("masks", None)
    images = _images_in(place) if place.is_dir() and not is_image(place) else [place]
    pairs = {image: own for image in images if (own := _partner(image, outlines, images))}
    if not pairs:
        raise InputError(f"No label image in {outlines} is named as an image in {place} is.")
    if masks is not None:
        masks = [_partner(image, masks, images) for image in pairs]
        if None in masks:
            raise InputError(f"{list(pairs)[masks.index(None)].name} has labels, but no mask.")
    protect([*images, *pairs.values(), *(masks or ())])
    refuse_loss(output, overwrite)  # before the work
    settings = teach(list(pairs), list(pairs.values()), masks, progress=terminal.progress, **flags)
    settings.save(output, overwrite=overwrite)
    terminal.say(f"{len(pairs)} of {len(images)} images had labels.")
    terminal.say(read_lesson(settings.resolved["lesson"]).summary)
    terminal.say_where([output])
    return True


def _images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_image(path) and path.name[0] != ".")


def _partner(image: Path, place: Path, images: list[Path]) -> Path | None:
    """The file in `place` that belongs to an image."""
    if not place.is_dir() or is_image(place):
        if len(images) > 1:
            raise InputError(f"For a folder of images, {place} must be a folder too.")
        return place
    names = {stem(image).casefold() + ending for ending in _ENDINGS}
    return next((p for p in _images_in(place) if p != image and stem(p).casefold() in names), None)


TEACH = Command(_add_flags, _run)
