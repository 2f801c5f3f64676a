"""A resolution report in plain sentences."""

from dataclasses import dataclass

from napari_density.methods.base import Method
from napari_density.model.settings import Settings
from napari_density.model.units import with_unit
from napari_density.reports.resampling import Step


@dataclass(frozen=True)
class Advice:
    """The parameters to use on data of another sampling."""

    step: str
    sentence: str
    changes: dict[str, float]
    method: Method
    """With the changes made."""
    settings: Settings
    """With the changes made, and with that sampling as the one they were made on."""


def advice_for(step: Step, now: Step, method: Method, settings: Settings) -> Advice:
    changed = method.replace(**step.changes)
    noun = "pixel" if step.sampling.spacing else "point"
    holds, held = round(step.holds), round(now.holds)
    verb = "would hold" if step.predicted else "holds"
    finding = f"{_at(step)} {step.counted} {verb} {holds:,} {noun}{'s' * (holds != 1)}"
    finding += f", not {held:,}" if holds != held else ", as now"
    swaps = [f"{n} {v:g} in place of {getattr(method, n):.4g}" for n, v in step.changes.items()]
    action = f": use {' and '.join(swaps)}" if swaps else f". {method.title} needs no change"
    update = {
        "requested": settings.requested | step.changes,
        "resolved": settings.resolved | changed.model_dump(mode="json"),
        "sampling": step.sampling,
    }
    sentence = f"{finding}{action}."
    return Advice(step.name, sentence, step.changes, changed, settings.model_copy(update=update))


def cautions(
    now: Step, lead: Step, method: Method, threshold: float, unit: str | None, any_core: bool
) -> list[str]:
    """What is wrong with the radius or the threshold, now or at the leading step."""
    balls, said = now.scene.balls, []
    radius = with_unit(balls.radius, unit or ("px" if now.sampling.spacing else None))
    own = method.own_radius, method.own_count
    count = f"{method.count_parameter if own[1] else 'The threshold'} {threshold:g}"
    if not all(own):
        lacks = " or ".join(w for w, has in zip(("radius", "count"), own, strict=True) if not has)
        said.append(
            f"The method sets no {lacks} for a neighbourhood, so core and border go by what it "
            f"implies: {threshold:g} within {radius}."
        )
    steps = (now, lead) if now.on_lattice else ()
    thin = next((s for s in steps if balls.radius < min(s.sampling.spacing or (0,))), None)
    if thin:
        size = with_unit(min(thin.sampling.spacing or ()), unit or "px")
        said.append(
            f"{_at(thin)} the radius ({radius}) is below the pixel spacing ({size}), so a "
            "neighbourhood is a single pixel."
        )
    elif steps and balls.radius < (widest := max(now.sampling.spacing or (0,))):
        said.append(
            f"The radius ({radius}) is below the pixel spacing along one axis "
            f"({with_unit(widest, unit or 'px')}), so no neighbourhood reaches across it."
        )
    short = next((s for s in steps if s.holds < threshold), None)
    if short and all(own):
        said.append(
            f"{_at(short)} {count} cannot be reached, as a neighbourhood holds at most "
            f"{short.holds:,}."
        )
    if short is not now and len(balls.counts) and not any_core:
        said.append(
            f"{count} cannot be reached: the fullest neighbourhood holds {balls.counts.max():.4g}."
        )
    if not len(balls.counts):
        said.append("The image shows no objects, so only the lattice could be counted.")
    return said


def _at(step: Step) -> str:
    return f"{'At' if step.name.endswith('binning') else 'With'} {step.name}"
