"""The page itself. It holds no script and loads nothing, and every text in it is escaped."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from statistics import median
from typing import Any

from napari_density.model.results import counted
from napari_density.pipeline.folders.report.entry import FileEntry
from napari_density.pipeline.folders.report.flags import KINDS, flags_of
from napari_density.pipeline.folders.report.methods_text import methods_paragraph, settings_of


def report_page(title: str, entries: Sequence[FileEntry]) -> str:
    """The HTML of a folder's report."""
    from jinja2 import Environment, StrictUndefined

    flags = flags_of(entries)
    done = [entry for _, entry, _ in entries if entry]
    counts = [entry["count"] for entry in done]
    overview = counted(len(entries), "file")
    if done:
        overview += (
            f", {counted(sum(counts), done[0]['noun']).lower()}: from {min(counts):,} to "
            f"{max(counts):,} in a file, with a median of {median(counts):,g}"
        )
    tally = Counter(flag.kind for own in flags for flag in own)
    paragraph, references = methods_paragraph(done) if done else ("", [])
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": counted, "figures": _figures}
    template = (files(__package__) / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        overview=overview,
        files=[(name, entry, own) for (name, entry, _), own in zip(entries, flags, strict=True)],
        kinds=[(kind, tally[kind]) for kind in KINDS if tally[kind]],
        flagged=sum(map(bool, flags)),
        notes=Counter(note for entry in done for note in entry["notes"]).most_common(),
        settings=settings_of(done) if done else [],
        paragraph=paragraph,
        references=references,
    )
    return page.encode("utf-8", "backslashreplace").decode()  # a file's name may be no UTF-8


def _figures(totals: dict[str, Any]) -> list[str]:
    """The shares and means among a file's totals, each in a few words."""
    figures = []
    for name, value in totals.items():
        if value is not None and name.endswith("_share"):
            figures.append(f"{value:.1%} {name.removesuffix('_share')}")
        elif value is not None and name.startswith("mean_"):
            figures.append(f"{name.replace('_', ' ')} {value:.3g}")
    return figures
