"""An image's way from its file to the files of its result, for folders and for saving."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from imagecodecs import PNG, png_encode

from napari_density.images import files as image_files
from napari_density.images import inputs
from napari_density.images.files.labels import id_type, write_labels
from napari_density.images.files.stored import is_large
from napari_density.images.job import calibrate_settings
from napari_density.images.measure import WAS_MASK, measure, remeasure, resolve_options
from napari_density.images.measuring.tables import take_given_spots
from napari_density.images.outlines import save_outlines
from napari_density.images.overlay import overlay_image
from napari_density.images.segment import segment
from napari_density.images.targets import TARGETS
from napari_density.io import results as files
from napari_density.io.outputs import Outputs
from napari_density.methods.base import Method
from napari_density.model.errors import InputError
from napari_density.model.image_options import ImageOptions, MeasureOptions
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture
from napari_density.model.progress import stage
from napari_density.model.settings import Options, Settings
from napari_density.model.whole_files import OF_IMAGE, STORE, stem
from napari_density.running.plan import make_plan
from napari_density.running.task import Input, Keywords, Task

DISCARD = (
    "To start anew, discard the corrections (discard_corrections=True, --discard-corrections)."
)


class ImageTask(Task[Picture]):
    noun = "an image"
    reading_keywords = inputs.IMAGE_KEYWORDS
    suffixes = image_files.IMAGE_SUFFIXES
    has_scenes = True
    own_files: ClassVar = {
        files.LABELS: "",
        files.LABEL_STORE: STORE,
        files.OVERLAY: "",
        files.TABLE: OF_IMAGE,
    }

    def accepts(self, path: Path) -> bool:
        return image_files.is_image(path)

    def take_options(self, keywords: Keywords) -> Keywords:
        take_given_spots(given := super().take_options(keywords))
        return given

    def read(self, source: Input, keywords: Keywords) -> Picture:
        axes, spacing, unit = (keywords.pop(name, None) for name in inputs.IMAGE_KEYWORDS)
        axes = axes or inputs.guess_movie_axes(source.path, keywords, source.series)
        if source.channels:
            image = image_files.read_channels(source.channels, axes, source.series)
        else:
            image = image_files.read_image(source.path, axes=axes, series=source.series)
        return inputs.load_image(image, None, spacing, unit)

    def is_large(self, data: Picture, source: Input) -> bool:
        return source.path.is_dir() or is_large(data.data)

    def match(self, data: Any, result: Any) -> Picture:
        known = ""
        if isinstance(data, str | PathLike):
            data = image_files.read_stored(Path(data), None)
        if hasattr(data, "axes"):
            data, known = data.data, data.axes
        if not (axes := inputs.infer_axes(np.shape(data), result.labels.shape, result.axes, known)):
            raise InputError(
                f"An image of shape {np.shape(data)} does not go with labels of shape "
                f"{result.labels.shape}. Give the image that was segmented."
            )
        return inputs.load_image(data, axes, result.spacing, result.unit)

    def measure_again(self, image: Picture, keywords: Keywords, outputs: Outputs) -> ImageResult:
        """The result of the saved labels, with what `keywords` ask to have measured."""
        given = {name: keywords.get(name) for name in MeasureOptions.model_fields}
        saved, receipt = keywords.get("settings"), outputs.receipt
        paths = {ending.partition(".")[0]: outputs.path(ending) for ending in receipt["files"]}
        mask, nuclei, file = keywords.get("mask"), paths.get("nuclei"), paths["settings"]
        own = Settings.load(file) if file.exists() else Settings(**receipt["report"]["settings"])
        if own.method:  # they say how the labels were found, on pixels of perhaps another size
            asked = resolve_options(self.take_options(given), saved, image.unit)
            factor = image.long_spacing[-1] / (own.sampling.spacing or (1,))[-1]
            own = calibrate_settings(own, "", factor).with_values(dict(asked))
            saved = own = own.model_copy(update={"unit": image.unit})
        try:
            labels = inputs.read_labels(paths["labels"])
            result = measure(labels, image, mask=mask, nuclei=nuclei, settings=saved, **given)
        except InputError as error:
            raise InputError(f"Cannot measure the saved labels. {error} {DISCARD}") from error
        result = replace(result, settings=own) if own.method else result
        if WAS_MASK in result.notes and labels.dtype.itemsize > 1 and np.max(labels) == 1:
            return replace(remeasure(result, labels, image, mask), notes=())  # all were merged
        return result

    def write(
        self, result: Any, data: Picture | None, drafts: Path, outlines: Collection[str]
    ) -> None:
        calibration = result.spacing, result.unit, (), result.origin, result.time_step
        dtype = id_type(result.table["label"].max() if result.n_clusters else 0)
        with stage("Writing labels", 0, 0.6):
            for labels, tiff, store in (
                (result.labels, files.LABELS, files.LABEL_STORE),
                (result.nuclei, files.NUCLEI, files.NUCLEI_STORE),
            ):
                if labels is not None and not (drafts / store).exists():
                    placed = Picture(labels, result.axes, *calibration)
                    write_labels(placed, drafts / tiff, drafts / store, dtype)
        with stage("Writing outlines", 0.6, 0.7):
            for ending in outlines:
                save_outlines(result, drafts / ending)
        super().write(result, data, drafts, outlines)
        if data is not None:
            with stage("Drawing", 0.8, 1):
                _write_overlay(result, data, drafts / files.OVERLAY)


class Segmenting(ImageTask):
    name = "segment"
    options = ImageOptions
    data_keywords = "mask", "tile_size"

    def run(
        self, data: Picture, source: Input, method: Method | None, keywords: Keywords, drafts: Path
    ) -> ImageResult:
        if self.is_large(data, source):
            given, saved = self.take_options(keywords), keywords.get("settings")
            plan = make_plan(ImageOptions, saved and saved.unit, method, given, saved)
            if not TARGETS[plan.options.find].why_whole(plan.options, plan.method):
                keywords["output"] = drafts / files.LABEL_STORE
        result = segment(data, method, **keywords)
        for table in drafts.glob("*.csv"):  # those beside the store give way to the exported ones
            table.unlink()
        for nuclei in drafts.glob(f"*_{files.NUCLEI_STORE}"):
            nuclei.rename(drafts / files.NUCLEI_STORE)
        return result


class Measuring(ImageTask):
    name = "measure"
    options = MeasureOptions
    takes_method = False
    data_keywords = "mask", "labels", "nuclei"

    def take_patterns(self, keywords: Keywords, options: Options) -> dict[str, str]:
        named = [n for n in ("labels", "nuclei") if isinstance(keywords.get(n), str | PathLike)]
        patterns = {name: str(keywords.pop(name)) for name in named}
        return {
            name: pattern if pattern.startswith("{folder}") else str(Path(pattern).absolute())
            for name, pattern in patterns.items()
        }

    def locate(self, keyword: str, pattern: str, source: Input, required: bool) -> Path:
        is_part = source.channels or "scene" in source.columns  # its file's name is not its own
        name = source.name.name if is_part else stem(source.path)
        path = Path(pattern.replace("{folder}", str(source.path.parent)).replace("{name}", name))
        if required and not path.exists():
            raise InputError(
                f"There are no {keyword} {path}. Name a file, or a pattern such as "
                "'masks/{name}_cp_masks.png' or '{folder}/{name}_masks.tif'."
            )
        return path

    def run(
        self, data: Picture, source: Input, method: Method | None, keywords: Keywords, drafts: Path
    ) -> ImageResult:
        return measure(image=data, **keywords)


def _write_overlay(result: ImageResult, image: Picture, path: Path) -> None:
    counted_in = None
    with suppress(InputError):  # the caller may give another image to draw on
        counted_in = inputs.channel_number(result.settings.resolved.get("spots"), image)
    overlay = overlay_image(image, result.labels, result.caption, result.spots, counted_in)
    # Pillow would try every filter on each row, which takes three times as long.
    path.write_bytes(png_encode(np.asarray(overlay), level=1, filter=PNG.FILTER.UP))
