"""The tab that names a class of objects by a threshold."""

from contextlib import suppress

import numpy as np
from magicgui.widgets import LineEdit
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QScrollArea
from skimage.filters import threshold_otsu

from napari_density.layers.appearance import IN_CLASS, UNCLASSED
from napari_density.model.errors import InputError
from napari_density.model.gates import Gate, gates_as_text, parse_gates
from napari_density.model.image_result import ImageResult
from napari_density.model.results import format_count
from napari_density.model.units import round_digits
from napari_density.widgets.controls import Group, Row, button, delay, page, plain, tip
from napari_density.widgets.fields import Choice, Histogram, Number
from napari_density.widgets.panel import Panel

_SETTLE_MILLISECONDS = 200
_SIDES = [("Above", ">"), ("At least", ">="), ("Below", "<"), ("At most", "<=")]


class GateTab(QScrollArea):
    """Edits the text of the set-up's gates, and has the present result classed by it at once."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._session, self.bar = panel.session, panel.bar
        self._shown: tuple[object, object] = None, None
        """The gates' text and the labels that the controls are about."""
        self.which, self.side, self.name = Choice(), Choice(_SIDES), LineEdit()
        self.column = Choice(tooltip="The measurement that sets the class apart.")
        self.threshold, self.share = Number("The threshold", ""), plain()
        self.histogram = Histogram(QColor.fromRgbF(*IN_CLASS), QColor.fromRgbF(*UNCLASSED), False)
        tip(self.histogram, "Drag the threshold. The class turns orange.")
        self.remove = button("Remove", "Forget this gate.", self._remove)
        self._rule = Group(
            Row("Objects", self.side, "The side of the threshold on which the class lies."),
            Row("Threshold", self.threshold, "Type it, or drag it on the histogram."),
            Row("are called", self.name, "The name of the class, and of its column."),
        )
        which = Row("Gate", self.which, "Which gate to edit.", self.remove)
        page(which, self.column, self.histogram, self._rule, self.share, into=self)
        self.settling = delay(self, _SETTLE_MILLISECONDS, lambda: self.bar.attempt(self._apply))
        self.which.changed.connect(self._show_gate)
        self.column.changed.connect(self._on_column)
        self._rule.changed.connect(self._on_edit)
        self.histogram.dragged.connect(self._on_drag)
        panel.setup.changed.connect(self._follow)
        panel.session.outcome_changed.connect(self._follow)

    @property
    def _result(self) -> ImageResult | None:
        result = self._session.outcome and self._session.outcome.result
        return result if isinstance(result, ImageResult) else None

    def _read_gates(self) -> list[Gate]:
        try:
            return parse_gates(self._session.setup.held.gate)
        except InputError:  # half typed; a run says so
            return []

    def _follow(self) -> None:
        """What was gated here is not filled in again, since the user may still be typing."""
        text, labels = self._session.setup.held.gate, self._result and self._result.labels
        if text != self._shown[0] or labels is not self._shown[1]:
            self._shown = text, labels
            self._show_gate()

    def _offer_gates(self, chosen: int) -> None:
        names = [*(gate.name for gate in self._read_gates()), "New gate"]
        with self.which.changed.blocked():
            self.which.offer((name, index) for index, name in enumerate(names))
            self.which.select(chosen)
        self.remove.enabled = self.which.value < len(names) - 1
        self._session.show_class(self.which.current_choice)

    def _show_gate(self) -> None:
        """Fill the controls from the chosen gate, or clear them for a new one."""
        self._offer_gates(self.which.value or 0)
        gates, result, at = self._read_gates(), self._result, self.which.value
        gate = gates[at] if at < len(gates) else None
        names = list(result.table.select_dtypes("number").drop(columns="label")) if result else []
        with self.column.changed.blocked(), self._rule.changed.blocked(), suppress(InputError):
            self.column.offer([("Choose a measurement", None), *((name, name) for name in names)])
            self.column.select(gate and gate.column)
            self.side.select(gate and gate.comparison)
            self.name.value = gate.name if gate else "positive" if not at else f"class {at + 1}"
            self.threshold.value = None
            if gate and result:
                self.threshold.value = gate.threshold_in(result.units.get(gate.column))
        self._show_column()

    def _show_column(self) -> np.ndarray:
        result, name = self._result, self.column.value
        values = result.table[name].to_numpy(float) if result and name else np.zeros(0)
        self.column.enabled, self._rule.visible = result is not None, name is not None
        self._rule[1].show_unit(result.units.get(name, "") if result else "")
        self.histogram.setVisible(name is not None)
        self.histogram.show_values(values)
        self._show_share()
        return values

    def _on_column(self) -> None:
        """Start from the threshold that best parts the values in two (Otsu's)."""
        values, start = self._show_column(), None
        levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if len(levels) > 1:
            below = threshold_otsu(hist=(counts, levels))
            start = round_digits(levels[np.searchsorted(levels, below) :][:2].mean(), 4)
        self.threshold.value = start
        self._on_edit()

    def _on_drag(self, _end: int, value: float | None) -> None:
        if value is not None:
            self.threshold.value = value

    def _on_edit(self) -> None:
        self._show_share()
        self.settling.start()

    def _read_edited(self) -> Gate | None:
        """The gate in the controls, once it is complete."""
        result, name, threshold = self._result, self.name.value.strip(), self.threshold.value
        if not (result and name and self.column.value) or threshold is None:
            return None
        unit = result.units.get(self.column.value, "")
        return Gate(name, self.column.value, self.side.value, threshold, unit)

    def _show_share(self) -> None:
        self.share.value = "A threshold on one measurement divides the objects into two classes."
        self.histogram.show_range(None, None)
        with suppress(InputError):
            if (result := self._result) and (gate := self._read_edited()):
                ends = gate.threshold, None
                self.histogram.show_range(*(ends if gate.comparison[0] == ">" else ends[::-1]))
                count, total = int(gate.members(result.table).sum()), result.n_clusters
                self.share.value = (
                    f"{gate.name}: {count:,} of {format_count(total, result.noun).lower()} "
                    f"({count / max(total, 1):.1%}), shown in orange. The gate is saved with the "
                    "settings, so a folder's summary has each file's share."
                )

    def _apply(self) -> None:
        gates, at = self._read_gates(), self.which.value
        if gate := self._read_edited():
            if {":", ";"} & set(gate.name):
                raise InputError("The name of a class cannot hold a colon or a semicolon.")
            text = gates_as_text([*gates[:at], gate, *gates[at + 1 :]])
            self._shown = text, self._shown[1]
            self._session.gate(text)
            self._offer_gates(at)
            self.bar.say("")

    def _remove(self) -> None:
        self.settling.stop()
        gates, at = self._read_gates(), self.which.value
        with suppress(InputError):  # another gate that this table cannot meet may be next to go
            self._session.gate(gates_as_text(gates[:at] + gates[at + 1 :]))
