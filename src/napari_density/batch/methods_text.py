"""The settings of a folder run in words: as a table, and as a paragraph for a paper."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from napari_density.batch.entries import Entry
from napari_density.images.targets import TARGETS
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.model.gates import parse_gates
from napari_density.model.image_options import MeasureOptions
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.results import format_count
from napari_density.tasks import TASKS

_SHAPE_CITATION = (
    "van der Walt S, Schönberger JL, Nunez-Iglesias J, et al. (2014). scikit-image: image "
    "processing in Python. PeerJ 2, e453."
)
_NETWORK_CITATION = (
    "Ronneberger O, Fischer P, Brox T (2015). U-Net: convolutional networks for biomedical image "
    "segmentation. MICCAI 2015, Lecture Notes in Computer Science 9351, 234–241."
)
_STAIN_CITATION = (
    "Ruifrok AC, Johnston DA (2001). Quantification of histochemical staining by color "
    "deconvolution. Analytical and Quantitative Cytology and Histology 23, 291–299."
)
_MOST_LISTED = 4
_LONGEST_VALUE = 200  # characters


class Setting(NamedTuple):
    name: str
    title: str
    value: str
    """The one value of all the files, or else their range."""
    was_set: bool
    is_main: bool


def settings_of(entries: Sequence[Entry]) -> list[Setting]:
    """Every option and parameter that has a value in any of the files."""
    options = TASKS[entries[0]["settings"]["task"]].options
    kinds: list[type[Parameters]] = [options, *_list_methods(entries)]
    declared = {each.name: each for kind in kinds for each in kind.declarations()}
    found = []
    for name, each in declared.items():
        used = [e for e in entries if e["settings"]["resolved"].get(name) not in (None, "")]
        if used:
            was_set = used[0]["settings"]["requested"].get(name) not in (None, each.default)
            value = _describe_value(each, used)
            found.append(Setting(name, each.title, value, was_set, was_set or not each.advanced))
    return found


def methods_paragraph(entries: Sequence[Entry]) -> tuple[str, list[str]]:
    """What was done, with which version and parameters, and the references that it numbers."""
    references: list[str] = []

    def cite(reference: str) -> str:
        references.append(reference)
        return f"[{len(references)}]"

    first = entries[0]
    task, nouns = first["settings"]["task"], f"{first['noun']}s"
    versions = sorted({entry["settings"]["version"] for entry in entries})
    program = f"napari-density {' and '.join(versions)}"
    methods = " or ".join(f"{kind.title} {cite(kind.citation)}" for kind in _list_methods(entries))
    images, tables = format_count(len(entries), "image"), format_count(len(entries), "table")
    sentences = [
        {
            "segment": f"The {nouns} in {images} were segmented with {program}, which clusters "
            f"pixels by their density, using {methods}.",
            "measure": f"The labelled {nouns} in {images} were measured with {program}.",
            "cluster": f"The points in {tables} were clustered with {program}, using {methods}.",
        }[task]
    ]
    if task == "segment":
        sentences.append(_describe_weights(first["settings"]["resolved"], cite))
    settings = {each.name: each for each in settings_of(entries) if each.is_main}
    own = (each for each in settings.values() if each.name not in MeasureOptions.model_fields)
    if listed := "; ".join(f"{each.name} = {each.value}" for each in own):
        sentences.append(f"The parameters were: {listed}.")
    if task != "cluster":
        sentences.append(
            f"Shapes were measured as defined in scikit-image {cite(_SHAPE_CITATION)}."
        )
    if ring := settings.get("ring"):
        sentences.append(
            f"A band {ring.value} wide was measured around each {first['noun']}, with each pixel "
            f"given to the nearest {first['noun']}."
        )
    if spots := settings.get("spots"):
        sentences.append(
            f"Spots were found in channel {spots.value}, and counted in the {first['noun']} that "
            "holds their centre."
        )
    for gate in parse_gates(first["settings"]["resolved"].get("gate", "")):
        rule = str(gate).removeprefix(f"{gate.name}: ")
        if gate.column == "dab_optical_density":
            rule += f", after colour deconvolution {cite(_STAIN_CITATION)},"
        sentences.append(f"Those with {rule} were classed as {gate.name}.")
    return " ".join(sentences), references


def _describe_weights(resolved: dict[str, Any], cite: Callable[[str], str]) -> str:
    if not TARGETS[resolved["find"]].finds_objects:
        position = "position and " * resolved.get("position", True)
        return f"The pixels were clustered by their {position}colour."
    if resolved.get("lesson"):
        return "Each pixel's weight came from a perceptron that was trained on labelled examples."
    if resolved.get("threshold") is not None:
        return "The foreground was what lay beyond a threshold."
    return (
        f"Each pixel's weight came from the package's pretrained U-Net {cite(_NETWORK_CITATION)}."
    )


def _list_methods(entries: Sequence[Entry]) -> list[type[Method]]:
    names = {entry["settings"]["method"] for entry in entries} - {""}
    return [method_named(name) for name in sorted(names)]


def _describe_value(declared: Declaration, entries: Sequence[Entry]) -> str:
    """Lengths in different units make a range each."""
    by_unit: dict[str, list[Any]] = {}
    for entry in entries:
        settings, unit = entry["settings"], declared.unit
        value = settings["resolved"][declared.name]
        if declared.quantity == "length":
            unit = settings["unit"] or ("" if settings["task"] == "cluster" else "pixels")
        if declared.type == int | str and isinstance(value, int):  # a channel, by its number
            value = dict(enumerate(entry.get("channels", ()))).get(value, value)
        by_unit.setdefault(unit, []).append(value)
    return " or ".join(f"{_span(values)} {unit}".rstrip() for unit, values in by_unit.items())


def _span(values: list[Any]) -> str:
    if all(type(value) in (int, float) for value in values):
        return " to ".join(dict.fromkeys(f"{end(values):.6g}" for end in (min, max)))
    words = sorted({("yes" if v else "no") if isinstance(v, bool) else str(v) for v in values})
    text = " or ".join(words[:_MOST_LISTED] + ["others"] * (len(words) > _MOST_LISTED))
    return text if len(text) <= _LONGEST_VALUE else "as in the settings file"
