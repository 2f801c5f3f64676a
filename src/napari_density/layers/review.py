"""The images of a folder of results in the viewer, one at a time, and saving their corrections."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_density.batch.review import Member, list_members
from napari_density.layers.axes import is_in_pixels
from napari_density.layers.examples import Examples
from napari_density.layers.image_source import ImageSource
from napari_density.layers.output_layers import get_outputs
from napari_density.layers.reader import make_layer
from napari_density.layers.session import Outcome, Session
from napari_density.model.image_result import ImageResult
from napari_density.model.picture import Picture

REVIEWED = "napari_density_reviewed"
"""The key in an opened image's metadata of the path with which its results' names begin."""
_GAMMA = 0.7  # so that a faint object which was missed is seen beside a bright one


class Review:
    """Labels are saved at once. The tables of a large folder take seconds, and follow them."""

    def __init__(self) -> None:
        self.layer: Layer = None
        self.labels: Layer = None
        self.behind: dict[Path, Path] = {}
        """The folder of each image whose labels are saved, and whose tables have yet to follow."""

    def show(self, session: Session, member: Member, image: Picture, result: ImageResult) -> None:
        """Put another image and its labels in the place of the present ones."""
        self.save()
        self._put_away(viewer := session.viewer)
        start = member.folder / member.input.name
        data, keywords, _ = make_layer(image, start.name)
        for kept in [each for each in viewer.layers if each.metadata.get(REVIEWED) == start]:
            keywords["name"] = kept.name  # by which its examples are found
            viewer.layers.remove(kept)
        if any(map(is_in_pixels, viewer.layers)):  # napari cannot show both units at once
            del keywords["scale"], keywords["units"]
        self.layer = Image(data, gamma=1 if image.is_rgb else _GAMMA, **keywords)
        self.layer.metadata[REVIEWED] = start
        viewer.layers.insert(0, self.layer)
        source, output = ImageSource.of(self.layer), get_outputs(self.layer, "result")
        session.show(Outcome(self.layer, source, result, output), source.layers(result), (), False)
        self._member, self._source, self._saved = member, source, result.labels
        (self.labels,) = output.layers(viewer)
        self.labels.locked = True  # so that a run adds labels, and leaves these as they are
        viewer.reset_view()

    def save(self) -> None:
        """Write the labels, if there are new corrections."""
        if self.layer is not None and isinstance(self._saved, np.ndarray):
            labels, image = self._source.labels_in(self.labels.data).copy(), self._source.image
            if not np.array_equal(labels, self._saved):
                painted = replace(image, data=labels, axes=image.label_axes)
                self._member.correct(self._saved, painted)
                self._saved, self._member.flags["corrected"] = labels, ""
                self.behind[self.layer.metadata[REVIEWED]] = self._member.folder

    def follow(self) -> None:
        """Bring the tables and the report up to date. What is cancelled is done the next time."""
        for start, folder in reversed(self.behind.copy().items()):
            for member in list_members(folder):  # which may have been run again meanwhile
                if folder / member.input.name == start:
                    member.follow()
            self.behind.pop(start, None)

    def finish(self) -> None:
        self.save()
        self.follow()

    def _put_away(self, viewer: ViewerModel) -> None:
        """An image with examples stays."""
        if self.layer is not None:
            for purpose in "nuclei", "spots", "tracks":
                get_outputs(self.layer, purpose).remove(viewer)
            own = {self.labels} if Examples.of(viewer, self.layer) else {self.labels, self.layer}
            for layer in own.intersection(viewer.layers):
                viewer.layers.remove(layer)
