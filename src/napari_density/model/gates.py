"""Gates: classes of objects, each named by a threshold on one column of their table."""

import operator
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_density.model.errors import InputError
from napari_density.model.units import conversion

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_POWERS = {"²": 2, "³": 3}
_GATE = re.compile(
    r"\s*(?P<name>\w[^:;]*?)\s*:\s*(?P<column>\S.*?)\s*(?P<comparison>[<>]=?)\s*"
    r"(?P<threshold>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<unit>[^\W\d]*)\s*(?:;\s*|$)"
)


class Gate(NamedTuple):
    """The objects whose value in `column` compares so with `threshold` are of the class `name`."""

    name: str
    column: str
    comparison: str
    threshold: float
    unit: str = ""
    """The unit of the threshold. Without one, it is in the column's."""

    def __str__(self) -> str:
        rule = f"{self.column} {self.comparison} {self.threshold:.12g} {self.unit}"
        return f"{self.name}: {rule.rstrip()}"

    def threshold_in(self, unit: str | None) -> float:
        """The threshold for a column in `unit`."""
        if not self.unit or self.unit == unit:
            return self.threshold
        (own, power), (wanted, wanted_power) = _base_and_power(self.unit), _base_and_power(unit)
        if not unit or power != wanted_power:
            raise InputError(
                f"The gate '{self}' is in {self.unit}, but its column has "
                f"{f'the unit {unit}' if unit else 'no unit'}. Correct or remove the gate's unit."
            )
        return self.threshold * conversion(own, wanted) ** power

    def members(self, table: pd.DataFrame) -> np.ndarray:
        """Whether each row is of the class. A row without a value is not."""
        numeric = list(table.select_dtypes(["number", "bool"]))
        if self.column not in numeric:
            alike = get_close_matches(self.column, numeric, n=5, cutoff=0)
            raise InputError(
                f"The gate '{self}' needs a column {self.column!r}, which this table lacks. "
                f"The most similar are: {', '.join(alike)}."
            )
        threshold = self.threshold_in(table.attrs.get("units", {}).get(self.column))
        return _COMPARISONS[self.comparison](table[self.column].to_numpy(float), threshold)


def parse_gates(text: str) -> list[Gate]:
    """The gates in text such as "positive: mean_intensity > 500; large: area > 80 µm²"."""
    gates, start = [], 0
    while text[start:].strip():
        if not (found := _GATE.match(text, start)):
            raise InputError(
                f"The gate {text[start:].strip()!r} cannot be read. Write a name that begins with "
                "a letter or digit, a colon, a column, < or >, and a number, as in "
                "'positive: mean_intensity > 500'."
            )
        name, column, comparison, threshold, unit = found.groups()
        gates.append(Gate(name, column, comparison, float(threshold), unit))
        start = found.end()
    return gates


def gates_as_text(gates: Iterable[Gate]) -> str:
    return "; ".join(map(str, gates))


def rename_channels(text: str, names: Mapping[str, str]) -> str:
    """The same gates for an image whose channels go by other names."""

    def renamed(gate: Gate) -> Gate:
        for old in sorted(names, key=len, reverse=True):
            if gate.column.endswith(f"_{old}"):
                return gate._replace(column=gate.column.removesuffix(old) + names[old])
        return gate

    return gates_as_text(map(renamed, parse_gates(text)))


def add_classes(table: pd.DataFrame, gates: Iterable[Gate]) -> pd.DataFrame:
    """The table with a column of True and False for each gate, under the name of its class."""
    table = table.copy()
    for gate in gates:
        if gate.name in (*table, "file", "length_unit"):
            raise InputError(f"A column is called {gate.name!r} already. Rename the gate's class.")
        table[gate.name] = gate.members(table)
    return table


def _base_and_power(unit: str | None) -> tuple[str | None, int]:
    return (unit[:-1], _POWERS[unit[-1]]) if unit and unit[-1] in _POWERS else (unit, 1)
