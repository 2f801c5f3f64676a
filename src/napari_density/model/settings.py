"""What a run was asked for and what it chose, in a form that can be saved and used again."""

import json
from functools import cache
from importlib import metadata
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from napari_density.model.errors import InputError
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.units import conversion
from napari_density.model.whole_files import FilePath, full_path, reading, written_whole

FORMAT_VERSION = 3
UNRECORDED = "0.2.0 or earlier"
"""The version of results and settings that name none."""

Task = Literal["segment", "cluster", "measure"]
Reuse = Literal["sizes", "all", "requested"]
ParametersT = TypeVar("ParametersT", bound=Parameters)


@cache
def package_version() -> str:
    return metadata.version("napari-density")


class Options(Parameters):
    """What a task takes beside its method."""

    task: ClassVar[Task]

    @property
    def default_method(self) -> str:
        """The name of the method to use where none is given."""
        return "dbscan"


class Sampling(BaseModel):
    """How finely the data were sampled: `spacing` for an image, `rows` and `frames` for points."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    spacing: tuple[float, ...] | None = None
    rows: int | None = None
    frames: int | None = None


class Settings(BaseModel):
    """The record of a run.

    Attributes
    ----------
    version
        The version of napari-density that made them.
    method
        The method's name, such as "dbscan".
    requested, resolved
        Every option and method parameter by name: as asked for (None where it was left to the
        data), and as used.
    unit
        The unit of all lengths; None for pixels.
    reuse
        What a later run takes from `resolved`. "sizes" keeps lengths and counts, so that a plate is
        measured alike, and estimates intensity levels afresh. "all" freezes the levels too.
        "requested" lets every file choose for itself.
    examples
        Those that a lesson was taught on, to which `teach` adds. The settings that are saved
        beside a result leave them out.

    Examples
    --------
    >>> nd.segment("sample_images/nuclei_2d.tif").settings.save("tuned.json")
    >>> settings = nd.Settings.load("tuned.json").reusing("requested")
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    version: str = Field(default_factory=package_version)
    task: Task
    method: str
    unit: str | None = None
    sampling: Sampling = Sampling()
    reuse: Reuse = "sizes"
    requested: dict[str, Any] = {}
    resolved: dict[str, Any] = {}
    examples: str | None = Field(default=None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, saved: object) -> object:
        """Before format 3, a threshold up to 1 was always a share, and ratios included the
        background, so a gate on one holds for such ratios only. Format 1 names no version."""
        if not isinstance(saved, dict) or saved.get("format_version") not in (1, 2):
            return saved
        saved = {"version": UNRECORDED, **saved, "format_version": FORMAT_VERSION}
        if isinstance(asked := saved.get("requested"), dict):
            if isinstance(level := asked.get("threshold"), int | float) and level <= 1:
                asked = asked | {"threshold_is_share": True}
            if "_ratio" in str(asked.get("gate")):
                asked = asked | {"background": 0}
            saved["requested"] = asked
        return saved

    def version_notes(self) -> tuple[str, ...]:
        """What to tell the user who reuses these settings, if another version made them."""
        if self.version == package_version():
            return ()
        return (
            f"The settings are from napari-density {self.version}, and this is "
            f"{package_version()}, so the result may differ from the one that they gave then.",
        )

    def reusing(self, reuse: Reuse) -> Self:
        """A copy that keeps more or less of what was resolved."""
        try:
            return self.model_validate({**dict(self), "reuse": reuse})
        except ValidationError:
            raise InputError(f"reuse is 'sizes', 'all' or 'requested', not {reuse!r}.") from None

    def with_values(self, values: dict[str, Any]) -> Self:
        """A copy in which `values` were both asked for and used."""
        update = {"requested": self.requested | values, "resolved": self.resolved | values}
        return self.model_copy(update=update)

    def without_examples(self) -> Self:
        return self.model_copy(update={"examples": None})

    def restore(self, kind: type[ParametersT], unit: str | None) -> ParametersT:
        """The values that a later run on data in `unit` starts from."""
        declarations = kind.declarations(hidden=True)
        values = dict(kind(**{declared.name: self._kept(declared) for declared in declarations}))
        for declared in declarations:
            if declared.quantity == "length" and values[declared.name]:
                values[declared.name] *= conversion(self.unit, unit)
        return kind(**values)

    def _kept(self, declared: Declaration) -> object:
        asked = self.requested.get(declared.name, declared.default)
        afresh = self.reuse == "requested" or (self.reuse, declared.quantity) == ("sizes", "level")
        return asked if afresh or asked is not None else self.resolved.get(declared.name)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the settings as JSON."""
        with reading(self), written_whole(path, overwrite=overwrite) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read settings that `save` wrote."""
        try:
            # json takes bytes in any Unicode encoding, with or without a byte-order mark.
            saved = json.loads(full_path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"{path} is not a JSON settings file: {error}.") from error
        version = saved.get("format_version") if isinstance(saved, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer napari-density. Upgrade to open it.")
        try:
            return cls.model_validate(saved)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the file"
            raise InputError(
                f"{path} does not hold napari-density settings ({where}: {first['msg']}). "
                "Use a NAME_settings.json that a run wrote."
            ) from None
