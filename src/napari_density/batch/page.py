"""A folder's report: what it keeps of each file, the flags, the plate, and the settings in words.

An entry is plain data, so a later run can report a file that it skips. The page holds no script,
and every text in it is escaped.
"""

import re
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from io import BytesIO
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean, median
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image
from scipy import ndimage

from napari_density.images.filters import IN_PLANE, blur
from napari_density.images.overlay import choose_view, draw_outlines
from napari_density.images.targets import TARGETS
from napari_density.io.results import PLOT
from napari_density.methods import method_named
from napari_density.methods.base import Method
from napari_density.model.gates import parse_gates
from napari_density.model.image_options import MeasureOptions
from napari_density.model.image_result import CORRECTED, UNSURE, ImageResult
from napari_density.model.parameters import Declaration, Parameters
from napari_density.model.picture import Picture, middle_window
from napari_density.model.results import Result, format_count
from napari_density.model.units import round_digits
from napari_density.tasks import TASKS

Entry = dict[str, Any]

_THUMBNAIL_SIDE = 320
_MOST_THUMBNAILS = 1000  # of 30 kB each; other files show the figure that lies beside the page
_TINT = 0.2  # so that objects which were missed stand out where outlines are too fine to see
_JUDGED_SIDE = 1024  # pixels, in the middle of the plane

KINDS = "failed", "empty", "unsure", "out of focus", "saturated", "unlike the rest", "corrected"
SATURATED_SHARE = 0.01
_FEWEST_TO_COMPARE = 3
_DEVIATIONS = 3.5
_MAD_TO_DEVIATION = 1.4826
_SHARPEST = 0.7  # pixels: below this, differences in blur are those of the pixel grid
# How many times the median, or what fraction of it, a figure must be before it matters.
_FACTORS = {"blur": 1.4, "count": 2.0, "diameter": 1.3, "brightness": 2.0}
_WORDS = {"count": "Its count", "diameter": "Its median diameter", "brightness": "Its brightness"}

_FINE, _COARSE = 1.0, 4.0  # pixels
_STRONG_PERCENTILE = 99.5
_PILE = 4  # times as many pixels at the greatest value as at the next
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


class FileEntry(NamedTuple):
    """One input of the report. It has an `entry`, or else the `error` with which it failed."""

    name: str
    entry: Entry | None
    error: str
    columns: Mapping[str, str]
    """The parts of its name that the pattern picks out."""
    link: str = ""
    """What the addresses of its results start with, from the page."""


def report_entry(result: Result, image: object, drafts: Path) -> Entry:
    """A file's count, settings, thumbnail and the figures by which it is flagged."""
    entry = {
        "noun": result.noun,
        "count": result.n_clusters,
        "totals": result.totals,
        "notes": list(result.notes),
        "settings": result.settings.without_examples().model_dump(mode="json"),
    }
    if isinstance(result, ImageResult) and isinstance(image, Picture):
        return entry | _describe_image(result, image)
    if (drafts / PLOT).exists():
        with Image.open(drafts / PLOT) as plot:
            entry["thumbnail"] = _thumbnail(plot)
    return entry


def _describe_image(result: ImageResult, image: Picture) -> Entry:
    view, table = choose_view(image, result.labels), result.table
    channels = image.read(0, view.window)[:, 0]
    objects = Picture(result.labels, result.axes).read(0, view.window)[0, 0] != 0
    channel = result.settings.resolved.get("channel")
    used = channels if channel is None else channels[[channel]]
    sides = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    thumbnail = draw_outlines(image, result.labels, view, sides, _TINT, result.spots, channel)
    middle = middle_window(objects.shape, [_JUDGED_SIDE] * 2)
    means = table.filter(regex="^mean_intensity")
    means = means if channel is None else means.iloc[:, [channel]]
    return {
        "thumbnail": _thumbnail(Image.fromarray(thumbnail)),
        "view": view.caption,
        "channels": list(image.channel_names),
        "blur": blur_width(used[:, *middle].mean(axis=0, dtype=float)),
        "saturated": saturated_share(channels, objects),
        "diameter": _finite(table["equivalent_diameter"].median()),
        "brightness": _finite(means.mean(axis=1).median()),
    }


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _thumbnail(image: Image.Image) -> str:
    small, file = image.convert("RGB"), BytesIO()
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    small.save(file, "JPEG", quality=70, subsampling=0, optimize=True)  # thin outlines keep colour
    return b64encode(file.getvalue()).decode("ascii")


def flags_of(entries: Sequence[FileEntry]) -> list[dict[str, str]]:
    """Each file's reasons by their kind. Focus and likeness go by the files that have objects."""
    blurred = _outliers(entries, "blur")
    unlike = {name: _outliers(entries, name) for name in _WORDS}
    found = []
    for index, (_, entry, error, *_) in enumerate(entries):
        if entry is None:
            found.append({"failed": error} if error else {})
            continue
        flags = {} if entry["count"] else {"empty": ""}
        if UNSURE in entry["notes"]:
            flags["unsure"] = UNSURE
        if blurred.get(index, 0) > 1:
            reason = f"Its edges are {blurred[index]:.2g} times as wide as in the other files."
            flags["out of focus"] = reason
        if entry.get("saturated", 0) > SATURATED_SHARE:
            whose = f"its {entry['noun']}s'" if entry["count"] else "its"
            reason = f"{entry['saturated']:.0%} of {whose} pixels are at the detector's limit."
            flags["saturated"] = reason
        if CORRECTED in entry["totals"]:
            flags["corrected"] = ""
        reasons = [
            f"{_WORDS[name]} is {round_digits(ratios[index], 2):g} times that of the other files."
            for name, ratios in unlike.items()
            if index in ratios
        ]
        found.append(flags | ({"unlike the rest": " ".join(reasons)} if reasons else {}))
    return found


def _outliers(entries: Sequence[FileEntry], name: str) -> dict[int, float]:
    """The ratio to the median, of the files whose figure is both far from it and rare."""
    known = {i: e for i, (_, e, *_) in enumerate(entries) if e and e.get(name) is not None}
    values = {i: max(entry[name], _SHARPEST * (name == "blur")) for i, entry in known.items()}
    usual = np.log([value for index, value in values.items() if value and known[index]["count"]])
    if len(usual) < _FEWEST_TO_COMPARE:
        return {}
    centre = np.median(usual)
    spread = _MAD_TO_DEVIATION * np.median(abs(usual - centre))
    if name == "count":  # which varies by chance, however alike the wells are
        spread = max(spread, np.exp(-centre / 2))
    least = max(_DEVIATIONS * spread, np.log(_FACTORS[name]))
    ratios = {index: value / np.exp(centre) for index, value in values.items() if value}
    return {index: ratio for index, ratio in ratios.items() if abs(np.log(ratio)) > least}


def blur_width(plane: np.ndarray) -> float | None:
    """The standard deviation of the blur on a plane's strong edges, in pixels. None without any.

    Smoothing by s lowers the slope of an edge of blur b in proportion to 1 / sqrt(s² + b²), so the
    ratio of the slopes at two scales gives b, whatever the contrast and the number of edges. Only
    the part of the fine slope along the coarse one is taken, in which noise cancels.
    """
    finite = np.isfinite(plane)
    if min(plane.shape) < 2 * _COARSE or not finite.any():
        return None
    values = np.where(finite, plane, plane[finite].mean()).astype(float)
    values = ((values - values.min()) / (np.ptp(values) or 1)).astype(np.float32)
    # A central difference smooths too, as a variance of a third of a pixel would.
    smooth = (blur(values[None], (s**2 - 1 / 3) ** 0.5, IN_PLANE)[0] for s in (_FINE, _COARSE))
    fine, coarse = (np.array(np.gradient(each)) for each in smooth)
    squared = (coarse**2).sum(axis=0)
    strong = squared > np.percentile(squared, _STRONG_PERCENTILE) / 4
    crest = strong & (squared >= 0.95 * ndimage.maximum_filter(squared, 3))
    if not crest.any():
        return None
    ratio = max(float(np.median((fine * coarse).sum(axis=0)[crest] / squared[crest])), 1.01)
    return float(np.sqrt(max(_COARSE**2 - (ratio * _FINE) ** 2, 0) / (ratio**2 - 1)))


def saturated_share(channels: np.ndarray, objects: np.ndarray) -> float:
    """The share of the objects' pixels at the detector's limit, in the channel where it is most.

    A camera may fill any number of bits, so its limit is known by the pixels that pile up there.
    Where there are no objects, all pixels count.
    """
    shares = [0.0]
    for channel in channels:
        values = channel[np.isfinite(channel)]
        if not len(values) or (limit := values.max()) <= 0:
            continue
        lower = values[values < limit]
        at_next = np.count_nonzero(lower == lower.max()) if len(lower) else 0
        if len(values) - len(lower) > _PILE * at_next:
            shares.append(float(np.mean((channel[objects] if objects.any() else channel) == limit)))
    return max(shares)


def report_page(title: str, entries: Sequence[FileEntry]) -> str:
    """The HTML of a folder's report."""
    flags = flags_of(entries)
    # The first speaks for the method, of which labels that were saved by hand may say nothing.
    done = sorted((e for _, e, *_ in entries if e), key=lambda entry: CORRECTED in entry["totals"])
    counts = [entry["count"] for entry in done]
    overview = format_count(len(entries), "file")
    if done:
        overview += (
            f", {format_count(sum(counts), done[0]['noun']).lower()}: from {min(counts):,} to "
            f"{max(counts):,} in a file, with a median of {_number(median(counts))}"
        )
    flagged = {index for index, own in enumerate(flags) if own.keys() - {"corrected"}}
    tally = Counter(kind for own in flags for kind in own)
    paragraph, references = methods_paragraph(done) if done else ("", [])
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": format_count, "figures": _pick_figures, "number": _number}
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title=title,
        overview=overview,
        files=list(zip(entries, flags, strict=True)),
        plates=plates_of(entries),
        kinds=[(kind, tally[kind]) for kind in KINDS if tally[kind]],
        flagged=flagged,
        embedded={*sorted(range(len(flags)), key=lambda i: i not in flagged)[:_MOST_THUMBNAILS]},
        notes=Counter(note for entry in done for note in entry["notes"]).most_common(),
        settings=settings_of(done) if done else [],
        paragraph=paragraph,
        references=references,
    )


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
        weighted = defaultdict(list)
        for entry in filter(None, (files[index].entry for index in indices)):
            weighted[f"{entry['noun']}s per file"].append((entry["count"], 1))
            for title, value in _pick_figures(entry).items() if entry["count"] else ():
                weighted[title].append((value, entry["count"]))
        for title, pairs in weighted.items():
            figures[title][well] = fmean(*zip(*pairs, strict=True))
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
    if corrected := sum(CORRECTED in entry["totals"] for entry in entries):
        sentences.append(f"The labels of {format_count(corrected, 'image')} were then corrected.")
    if first["settings"]["resolved"].get("track"):
        sentences.append(f"The {nouns} were tracked by linear assignment from frame to frame.")
    if task != "cluster":
        sentences.append(f"Shapes were measured as in scikit-image {cite(_SHAPE_CITATION)}.")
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
    return f"Each pixel's weight came from the plugin's pretrained U-Net {cite(_NETWORK_CITATION)}."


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
