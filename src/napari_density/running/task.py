"""What folders, reports and the command line need to know of a kind of work."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from napari_density.io import results as files
from napari_density.io.csv_files import export_table, write_csv
from napari_density.methods.base import Method
from napari_density.model.progress import stage
from napari_density.model.results import Result
from napari_density.model.settings import Options, Settings

DataT = TypeVar("DataT")
Keywords = dict[str, Any]


class Input(NamedTuple):
    """One table or image of a folder run."""

    path: Path
    title: str
    """As much of the end of the path as tells it from the others, and any scene."""
    name: PurePosixPath
    """What its results start with, from the output folder on."""
    series: int | None = None
    files: tuple[Path, ...] = ()
    """Further files that it is read from."""
    channels: Mapping[str, Path] = {}
    """The file of each channel, if each has its own."""
    columns: Mapping[str, str] = {}
    """What the tables say of it beside its title."""
    problem: str = ""
    """Why it cannot be read, if its name shows that already."""
    ignored: str = ""
    """Why it is left out, if it is."""

    @property
    def all_files(self) -> list[Path]:
        return sorted({self.path, *self.files})


class Task(ABC, Generic[DataT]):
    """The way of one kind of data from its file to the files of its result."""

    name: ClassVar[str]
    noun: ClassVar[str]
    """Its data, with the article."""
    options: ClassVar[type[Options]]
    takes_method: ClassVar[bool] = True
    reading_keywords: ClassVar[tuple[str, ...]]
    """Those that say how a file is read."""
    data_keywords: ClassVar[tuple[str, ...]]
    """The others that are no options, and so no part of the settings."""
    suffixes: ClassVar[tuple[str, ...]]
    has_scenes: ClassVar[bool] = False
    """Whether a file may hold several inputs, or one channel of an input."""
    own_files: ClassVar[Mapping[str, str]]
    """The endings of the files that it always writes, and the kind of each."""

    @property
    def keywords(self) -> set[str]:
        """All that its call takes beside the data and the method."""
        return {*self.reading_keywords, *self.data_keywords, *self.options.model_fields}

    @abstractmethod
    def accepts(self, path: Path) -> bool:
        """Whether a file is of its kind."""

    def take_options(self, keywords: Keywords) -> Keywords:
        """Those of a call's keywords that settings record."""
        others = *self.reading_keywords, *self.data_keywords, "settings"
        return {name: value for name, value in keywords.items() if name not in others}

    def options_for(self, given: Keywords, settings: Settings | None) -> type[Options]:
        return self.options

    def take_patterns(self, keywords: Keywords, options: Options) -> dict[str, str]:
        """Remove the keywords that name a further file for each input, such as its labels."""
        return {}

    def locate(self, keyword: str, pattern: str, source: Input, required: bool) -> Path:
        """The file that one of those patterns names for an input."""
        raise NotImplementedError

    @abstractmethod
    def read(self, source: Input, keywords: Keywords) -> DataT:
        """The data, or as much of them as must be at hand before a run."""

    def is_large(self, data: DataT, source: Input) -> bool:
        """Whether the work is shared out in tiles, and so no job for one worker."""
        return False

    @abstractmethod
    def run(
        self, data: DataT, source: Input, method: Method | None, keywords: Keywords, drafts: Path
    ) -> Result:
        """What is too large to hold is written into `drafts` on the way."""

    def match(self, data: object, result: Result) -> DataT | None:
        """What a caller gives to draw a result on, as it was when the result was made."""
        return None

    def write(
        self, result: Result, data: DataT | None, drafts: Path, outlines: Collection[str]
    ) -> None:
        """Write each of a result's files into `drafts`, named by its ending."""
        with stage("Writing tables", 0.7, 0.8):
            write_csv(export_table(result), drafts / files.TABLE)
            for name, table in result.extra_tables.items():
                has_lengths = name in ("regions", "spots", "tracks", "molecules")
                with_unit = export_table(result, table) if has_lengths else table
                write_csv(with_unit, drafts / f"{name}.csv")
            result.settings.without_examples().save(drafts / files.SETTINGS)
