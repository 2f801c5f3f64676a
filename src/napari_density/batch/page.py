"""A folder's report: the map of its plate, and its settings as a table and as a paragraph.

The page holds no script and loads nothing, and every text in it is escaped.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from importlib.resources import files
from itertools import count, takewhile
from statistics import median
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from napari_density.batch.entries import KINDS, Entry, FileEntry, flags_of
from napari_density.images.targets import TARGETS
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.model.gates import parse_gates
from napari_density.model.image_options import MeasureOptions
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.results import format_count
from napari_density.tasks import TASKS

# As in "B02", "WellB2", OME-Zarr's "B/2" and IN Cell's "B - 02", on plates of up to 384 wells.
_WELL = re.compile(
    r"(?:(?<![^\W_])|(?<=[Ww]ell))(?P<row>[A-P])(?:/| - )?(?P<column>0?[1-9]|1\d|2[0-4])(?![\dA-Z])"
)

Well = tuple[str, int]
"""The letter of its row, and the number of its column."""
Wells = dict[Well, list[int]]
"""The files of each well, as their indices in the report."""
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


def report_page(title: str, entries: Sequence[FileEntry]) -> str:
    """The HTML of a folder's report."""
    from jinja2 import Environment, StrictUndefined

    flags = flags_of(entries)
    done = [file.entry for file in entries if file.entry]
    counts = [entry["count"] for entry in done]
    overview = format_count(len(entries), "file")
    if done:
        overview += (
            f", {format_count(sum(counts), done[0]['noun']).lower()}: from {min(counts):,} to "
            f"{max(counts):,} in a file, with a median of {_number(median(counts))}"
        )
    tally = Counter(kind for own in flags for kind in own)
    paragraph, references = methods_paragraph(done) if done else ("", [])
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": format_count, "figures": _pick_figures, "number": _number}
    template = (files(__package__) / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        overview=overview,
        files=[(file.name, file.entry, own) for file, own in zip(entries, flags, strict=True)],
        plates=plates_of(entries),
        kinds=[(kind, tally[kind]) for kind in KINDS if tally[kind]],
        flagged={index for index, own in enumerate(flags) if own},
        notes=Counter(note for entry in done for note in entry["notes"]).most_common(),
        settings=settings_of(done) if done else [],
        paragraph=paragraph,
        references=references,
    )
    return page.encode("utf-8", "backslashreplace").decode()  # a file's name may be no UTF-8


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Plate(NamedTuple):
    name: str
    wells: Wells
    figures: dict[str, dict[Well, float]]
    """Under the title of each figure, its value in the wells that have one."""

    @property
    def rows(self) -> str:
        letters = [ascii_uppercase.index(row) for row, _ in self.wells]
        return ascii_uppercase[min(letters) : max(letters) + 1]

    @property
    def columns(self) -> range:
        numbers = [column for _, column in self.wells]
        return range(min(numbers), max(numbers) + 1)


def plates_of(files: Sequence[FileEntry]) -> list[Plate]:
    """The plates that the files come from. There are none unless most of them name a well."""
    found = _wells_in_names(files)
    return [
        Plate(name.strip("/ _-["), wells, _figures(wells, files))
        for name, wells in (_group_by_plate(found).items() if found else ())
        if len(wells) > 1
    ]


def _pick_figures(entry: Entry) -> dict[str, float]:
    """The shares and means among a file's totals, under their titles."""
    figures = {}
    for name, value in entry["totals"].items():
        if value is not None and name.endswith("_share"):
            figures[f"{name.removesuffix('_share')} (%)"] = 100 * value
        elif value is not None and name.startswith("mean_"):
            figures[name.replace("_", " ")] = value
    return figures


def _wells_in_names(files: Sequence[FileEntry]) -> dict[int, tuple[str, Well]]:
    """For each file, its name up to its well, and that well.

    A position "P1" or a day "D3" reads as a well too. The well is the part of the names that is
    most like one: it spans several rows or has two digits, and it takes the most values.
    """
    if any("well" in file.columns for file in files):  # the user's pattern says which part it is
        found = {}
        for index, file in enumerate(files):
            text = file.columns.get("well", "")
            if match := _WELL.search(text.upper()):
                start = file.name.rpartition(text)[0]
                found[index] = file.columns.get("plate", start), _well(match)
        return found
    matches = [list(_WELL.finditer(file.name)) for file in files]

    def rank(part: dict[int, re.Match[str]]) -> tuple[int, int]:
        spans_rows = len({match["row"] for match in part.values()}) > 1
        is_padded = all(len(match["column"]) > 1 for match in part.values())
        return spans_rows + is_padded, len({_well(match) for match in part.values()})

    parts = ({i: own[-n] for i, own in enumerate(matches) if len(own) >= n} for n in count(1))
    best = max(takewhile(lambda part: 2 * len(part) > len(files), parts), key=rank, default={})
    if not best or not rank(best)[0]:
        return {}
    return {index: (match.string[: match.start()], _well(match)) for index, match in best.items()}


def _well(match: re.Match[str]) -> Well:
    return match["row"], int(match["column"])


def _group_by_plate(found: dict[int, tuple[str, Well]]) -> dict[str, Wells]:
    """A plate is named by as many of the words before the well as several wells have in common."""
    words = {index: re.findall(r"[^\W_]+[\W_]*", start) for index, (start, _) in found.items()}
    for length in range(max(map(len, words.values())), -1, -1):
        plates: dict[str, Wells] = defaultdict(lambda: defaultdict(list))
        for index, (_, well) in found.items():
            plates["".join(words[index][:length])][well].append(index)
        if sum(map(len, plates.values())) >= 2 * len(plates):
            break
    return {name: dict(wells) for name, wells in plates.items()}


def _figures(wells: Wells, files: Sequence[FileEntry]) -> dict[str, dict[Well, float]]:
    """The mean count of a well's files, and each mean or share over all of their objects."""
    figures: dict[str, dict[Well, float]] = defaultdict(dict)
    for well, indices in wells.items():
        entries = [entry for index in indices if (entry := files[index].entry)]
        if entries:
            title = f"{entries[0]['noun']}s per file"
            figures[title][well] = float(np.mean([entry["count"] for entry in entries]))
        weighted = defaultdict(list)
        for entry in entries:
            for title, value in _pick_figures(entry).items() if entry["count"] else ():
                weighted[title].append((value, entry["count"]))
        for title, pairs in weighted.items():
            values, counts = zip(*pairs, strict=True)
            figures[title][well] = float(np.average(values, weights=counts))
    return dict(figures)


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
