"""Naming a class of objects by a threshold that is dragged on a histogram."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QLineEdit, QScrollArea

from napari_density.layers.colouring import UNCLASSED, colouring_of
from napari_density.layers.measuring import describe_objects
from napari_density.layers.view import frame_in_view
from napari_density.model.errors import InputError
from napari_density.model.gates import Gate, gates_as_text, parse_gates
from napari_density.model.image_result import ImageResult
from napari_density.model.results import format_count
from napari_density.model.units import round_digits
from napari_density.widgets.controls.callbacks import delayed
from napari_density.widgets.controls.fields import Choice, Number
from napari_density.widgets.controls.layout import FormGrid, button, page, plain, row, tip
from napari_density.widgets.controls.ranges import Histogram
from napari_density.widgets.panel import Panel, shows_errors
from napari_density.widgets.workbench.last_run import LastRun

_SETTLE_MILLISECONDS = 200
_IN_CLASS = 1.0, 0.55, 0.05, 1.0
_SIDES = [("Above", ">"), ("At least", ">="), ("Below", "<"), ("At most", "<=")]


class ThresholdHistogram(Histogram):
    """With one end only, which follows the mouse, and in the colours of the objects."""

    kept_colour, dropped_colour = QColor.fromRgbF(*_IN_CLASS), QColor.fromRgbF(*UNCLASSED)
    draws_open_ends = False

    def mousePressEvent(self, event: Any) -> None:
        self.mouseMoveEvent(event)


class GateTab(QScrollArea):
    """Edits the text of the form's `field`, and gates the present result by it at once."""

    def __init__(self, panel: Panel, field: Any, set_outcome: Callable[[LastRun], None]) -> None:
        super().__init__()
        self._viewer, self.bar = panel.viewer, panel.bar
        self._field, self._set_outcome = field, set_outcome
        self._outcome: LastRun | None = None
        self._filling = False
        self._coloured: list[Labels] = []
        self._coloured_frame: dict[str, int] = {}
        self.which, self.column, self.side = Choice(), Choice(), Choice(_SIDES)
        self.name, self.threshold = QLineEdit(), Number("The threshold", least=None)
        self.threshold.show_chosen(None, "")
        self.histogram, self.share = ThresholdHistogram(), plain()
        self.remove = button("Remove", "Forget this gate.", self._remove)
        self._rows, self._rule = FormGrid(), FormGrid()
        self._rows.add("Gate", row(self.which, self.remove, stretch=0), "Which gate to edit.")
        self._rows.add("", self.column, "The measurement that sets the class apart.")
        self._rule.add("Objects", self.side, "The side of the threshold on which the class lies.")
        self._rule.add("Threshold", self.threshold, "Type it, or drag it on the histogram.")
        self._rule.add("are called", self.name, "The name of the class, and of its column.")
        tip(self.histogram, "Drag the threshold. The objects of the class turn orange.")
        page(self._rows, self.histogram, self._rule, self.share, into=self)

        self.settling = delayed(self, _SETTLE_MILLISECONDS, self._apply)
        self.which.changed.connect(self._show_gate)
        self.column.changed.connect(self._on_column)
        for signal in (self.side.changed, self.threshold.changed, self.name.textChanged):
            signal.connect(self._on_edit)
        self.histogram.dragged.connect(self._on_drag)
        field.changed.connect(self._list_gates)
        panel.listen(self._viewer.dims.events.point, self._on_frame)
        self.show_outcome(None)

    def show_outcome(self, outcome: LastRun | None) -> None:
        self._outcome = outcome
        if self._filling:  # it was gated here, and the user may still be typing
            self._colour()
        else:
            self._list_gates()

    @property
    def _result(self) -> ImageResult | None:
        result = self._outcome and self._outcome.result
        return result if isinstance(result, ImageResult) else None

    def _gates(self) -> list[Gate]:
        try:
            return parse_gates(self._field.value)
        except InputError:  # half typed; a run says so
            return []

    def _list_gates(self, *_: Any) -> None:
        if not self._filling:
            self._offer_gates(self._gates(), self.which.value or 0)
            self._show_gate()

    def _offer_gates(self, gates: list[Gate], chosen: int) -> None:
        names = [*(gate.name for gate in gates), "New gate"]
        with QSignalBlocker(self.which):
            self.which.offer((name, index) for index, name in enumerate(names))
            self.which.value = chosen
        self.remove.setEnabled(chosen < len(gates))

    def _show_gate(self) -> None:
        """Fill the controls from the chosen gate, or clear them for a new one."""
        gates, result, at = self._gates(), self._result, self.which.value
        gate = gates[at] if at < len(gates) else None
        names = list(result.table.select_dtypes("number").drop(columns="label")) if result else []
        self._filling = True
        self.column.offer([("Choose a measurement", None), *((name, name) for name in names)])
        self.column.value, self.side.value = gate and gate.column, gate and gate.comparison
        self.name.setText(gate.name if gate else "positive" if not at else f"class {at + 1}")
        self.threshold.value = None
        if gate and result:
            with suppress(InputError):
                self.threshold.value = gate.threshold_in(result.units.get(gate.column))
        self._filling = False
        self.remove.setEnabled(gate is not None)
        self._show_column()
        self._colour()

    def _values(self) -> np.ndarray:
        result, name = self._result, self.column.value
        return result.table[name].to_numpy(float) if result and name else np.zeros(0)

    def _show_column(self) -> None:
        result, name = self._result, self.column.value
        self.column.setEnabled(result is not None)
        for part in (self.histogram, self._rule):
            part.setVisible(name is not None)
        self._rule.set_unit(self.threshold, result.units.get(name, "") if result else "")
        self.histogram.show_values(self._values())
        self._show_share()

    def _on_column(self) -> None:
        """Start from the threshold that best parts the values in two (Otsu's)."""
        if self._filling:
            return
        values = self._values()
        levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        start = None
        if len(levels) > 1:
            from skimage.filters import threshold_otsu

            below = threshold_otsu(hist=(counts, levels))
            start = round_digits(levels[np.searchsorted(levels, below) :][:2].mean(), 4)
        self.threshold.value = start
        self._show_column()
        self.settling.start()

    def _on_drag(self, _end: int, value: float | None) -> None:
        if value is not None:
            self.threshold.value = value

    def _on_edit(self) -> None:
        if not self._filling:
            self._show_share()
            self.settling.start()

    def _edited(self) -> Gate | None:
        """The gate in the controls, once it is complete."""
        result, name, threshold = self._result, self.name.text().strip(), self.threshold.value
        if not (result and name and self.column.value) or threshold is None:
            return None
        unit = result.units.get(self.column.value, "")
        return Gate(name, self.column.value, self.side.value, threshold, unit)

    def _show_share(self) -> None:
        result, gate = self._result, None
        with suppress(InputError):
            gate = self._edited()
        text = (
            "A threshold on one measurement divides the objects into two classes."
            if result
            else "There is no result to gate yet."
        )
        self.histogram.kept = None, None
        if result and gate:
            above = gate.comparison.startswith(">")
            self.histogram.kept = (gate.threshold, None) if above else (None, gate.threshold)
            count, total = int(gate.members(result.table).sum()), result.n_clusters
            text = (
                f"{gate.name}: {count:,} of {format_count(total, result.noun).lower()} "
                f"({count / max(total, 1):.1%}), shown in orange. The gate is saved with the "
                "settings, so a folder's summary has each file's share."
            )
        self.share.setText(text)
        self.histogram.update()

    @shows_errors
    def _apply(self) -> None:
        gates, at = self._gates(), self.which.value
        if gate := self._edited():
            if {":", ";"} & set(gate.name):
                raise InputError("The name of a class cannot hold a colon or a semicolon.")
            self._set_gates([*gates[:at], gate, *gates[at + 1 :]], at)

    @shows_errors
    def _remove(self) -> None:
        self.settling.stop()
        gates, at = self._gates(), self.which.value
        self._field.value = gates_as_text(gates[:at] + gates[at + 1 :])
        with suppress(InputError):  # another gate that this table cannot meet may be next to go
            self._set_gates(self._gates(), 0)
        self._show_gate()

    def _set_gates(self, gates: list[Gate], chosen: int) -> None:
        text = gates_as_text(gates)
        gated = self._result and self._result.gated(text)
        self._filling = True
        try:
            self._field.value = text
            self._offer_gates(gates, chosen)
            if self._outcome and gated:
                self._set_outcome(self._outcome._replace(result=gated))
                for layer in self._layers():
                    describe_objects(layer, gated)
                self.bar.sum_up(gated.summary)
        finally:
            self._filling = False

    def _layers(self) -> list[Labels]:
        layers = self._outcome.output.layers(self._viewer) if self._outcome else []
        return [layer for layer in layers if isinstance(layer, Labels)]

    def _colour(self) -> None:
        result, colours = self._result, None
        name = self.which.currentText()
        if self._outcome and result and name in [gate.name for gate in result.gates]:
            table, members = result.table, result.table[name].to_numpy()
            recurring = not table["label"].is_unique
            self._coloured_frame = (
                frame_in_view(self._viewer, self._outcome.source) if recurring else {}
            )
            for column, frame in self._coloured_frame.items():
                members = members & (table[column] == frame).to_numpy()
            colours = dict.fromkeys(table["label"][members].tolist(), _IN_CLASS)
        before, self._coloured = self._coloured, [] if colours is None else self._layers()
        for layer in {*before, *self._coloured}:
            colouring_of(layer).by_class(layer, colours if layer in self._coloured else None)

    def _on_frame(self, _event: Any) -> None:
        """Where ids recur from frame to frame, an id's class is that in the frame on screen."""
        outcome, frame = self._outcome, self._coloured and self._coloured_frame
        if outcome and frame and frame_in_view(self._viewer, outcome.source) != frame:
            self._colour()
