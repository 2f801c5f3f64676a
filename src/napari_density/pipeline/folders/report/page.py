"""The page itself. It holds no script and loads nothing, and every text in it is escaped."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from statistics import median

from napari_density.model.results import counted
from napari_density.pipeline.folders.report.entry import FileEntry
from napari_density.pipeline.folders.report.flags import KINDS, flags_of
from napari_density.pipeline.folders.report.methods_text import methods_paragraph, settings_of
from napari_density.pipeline.folders.report.plate_map import figures_of, plates_of


def report_page(title: str, entries: Sequence[FileEntry]) -> str:
    """The HTML of a folder's report."""
    from jinja2 import Environment, StrictUndefined

    flags = flags_of(entries)
    done = [file.entry for file in entries if file.entry]
    counts = [entry["count"] for entry in done]
    overview = counted(len(entries), "file")
    if done:
        overview += (
            f", {counted(sum(counts), done[0]['noun']).lower()}: from {min(counts):,} to "
            f"{max(counts):,} in a file, with a median of {_number(median(counts))}"
        )
    tally = Counter(flag.kind for own in flags for flag in own)
    paragraph, references = methods_paragraph(done) if done else ("", [])
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": counted, "figures": figures_of, "number": _number}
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
