"""What a form asks for, as the keywords of a run and as the Python that repeats it."""

from dataclasses import dataclass
from pprint import pformat
from textwrap import indent
from typing import Any

from napari_density.layers.source import Source
from napari_density.methods.base import Method
from napari_density.model.settings import Settings


@dataclass(frozen=True)
class Request:
    """A method and options. With `settings`, they hold only what was changed since loading."""

    method: Method
    options: dict[str, Any]
    settings: Settings | None = None

    def keywords(self) -> dict[str, Any]:
        saved = {"settings": self.settings} if self.settings else {}
        return {"method": self.method, **saved, **self.options}

    def python(self, source: Source, picked: dict[str, str]) -> str:
        """The code for this run: on the file if the source has one, else on the viewer's layer.

        `picked` has the code of each further keyword that `nd.run` needs to take the layer so.
        """
        method = self.method
        values = ", ".join(f"{k}={v!r}" for k, v in method if k in method.model_fields_set)
        keywords = {"method": f"nd.{type(method).__name__}({values})"}
        keywords |= {name: repr(value) for name, value in self.options.items()}
        lines = ["import napari_density as nd", ""]
        if self.settings:
            saved = pformat(self.settings.model_dump(mode="json"), sort_dicts=False)
            lines.append(f"settings = nd.Settings.model_validate(\n{indent(saved, '    ')}\n)")
            keywords["settings"] = "settings"
        reading = {name: repr(value) for name, value in source.reading.items()}
        if source.path is None or source.region is not None:
            lines.append(_call("layers = nd.run", layer_code(source.name), picked | keywords))
        elif source.task == "segment":
            lines.append(_call("result = nd.segment", repr(str(source.path)), reading | keywords))
        else:
            lines.append(_call("points = nd.read_points", repr(str(source.path)), reading))
            lines.append(_call("result = nd.cluster", "points", keywords))
        return "\n".join(lines) + "\n"


def layer_code(name: str) -> str:
    """A layer as napari's console knows it."""
    return f"viewer.layers[{name!r}]"


def _call(start: str, first: str, keywords: dict[str, str]) -> str:
    arguments = [first, *(f"{name}={code}" for name, code in keywords.items())]
    return f"{start}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
