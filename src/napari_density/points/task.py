"""A table's way from its file to the files of its result, for folders and for saving."""

from collections.abc import Collection
from inspect import signature
from pathlib import Path
from typing import ClassVar

from napari_density.io import results as files
from napari_density.io.csv_files import write_csv
from napari_density.io.figures import save_figure
from napari_density.methods.base import Method
from napari_density.model.point_options import FeatureOptions, PointOptions
from napari_density.model.point_result import FeatureResult, PointResult
from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.model.settings import Options, Settings
from napari_density.model.whole_files import OF_POINTS
from napari_density.points.clustering import asks_for_columns, cluster
from napari_density.points.figures import plot_result
from napari_density.points.files import TABLE_SUFFIXES, is_table, read_points
from napari_density.points.files.formats import fits_in_memory
from napari_density.points.files.regions import region_path
from napari_density.running.task import Input, Keywords, Task


class Clustering(Task[Path]):
    """How a table is read depends on its size and on the options, so `run` does that."""

    name = "cluster"
    noun = "a table"
    options = PointOptions
    reading_keywords = tuple(signature(read_points).parameters)[1:]
    data_keywords = "frames", "tracks", "channels", "region", "rescale"
    suffixes = TABLE_SUFFIXES
    own_files: ClassVar = {files.POINTS: "", files.PLOT: "", files.TABLE: OF_POINTS}

    def accepts(self, path: Path) -> bool:
        return is_table(path)

    def options_for(self, given: Keywords, settings: Settings | None) -> type[Options]:
        return FeatureOptions if asks_for_columns(given, settings) else PointOptions

    def take_patterns(self, keywords: Keywords, options: Options) -> dict[str, str]:
        pattern = dict(options).get("region_file")
        return {"region": pattern} if pattern and "region" not in keywords else {}

    def locate(self, keyword: str, pattern: str, source: Input, required: bool) -> Path:
        return region_path(source.path, pattern, required)

    def read(self, source: Input, keywords: Keywords) -> Path:
        return source.path

    def run(
        self, data: Path, source: Input, method: Method | None, keywords: Keywords, drafts: Path
    ) -> Result:
        if asks_for_columns(keywords, keywords.get("settings")):
            return cluster(data, method, **keywords)
        if not fits_in_memory(data):
            rows = drafts / ".tiled" / files.POINTS  # its table and settings are written again
            result = cluster(data, method, output=rows, **keywords)
            rows.rename(drafts / files.POINTS)
            return result
        columns = {name: keywords.pop(name) for name in self.reading_keywords if name in keywords}
        return cluster(read_points(data, **columns), method, **keywords)

    def write(
        self, result: Result, data: Path | None, drafts: Path, outlines: Collection[str]
    ) -> None:
        super().write(result, data, drafts, outlines)
        if not isinstance(result, PointResult | FeatureResult):  # tiles have written the rows
            return
        with stage("Writing rows", 0.8, 0.9):
            write_csv(result.labelled_points(verbatim=True), drafts / files.POINTS)
        with stage("Drawing", 0.9, 1):
            for name, figure in plot_result(result).items():
                save_figure(figure, drafts / f"{name}.png")
