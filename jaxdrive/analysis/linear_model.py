"""A linear model with names on its rows and columns."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Complex, Float

from jaxdrive.errors import InputError, unknown_name
from jaxdrive.extras import require
from jaxdrive.text import for_terminal, table

if TYPE_CHECKING:
    import control
    import plotly.graph_objects as go


class Mode(NamedTuple):
    """A real eigenvalue, or one of a complex pair. The largest entry of `shape`, by state, is 1."""

    eigenvalue: complex
    shape: dict[str, complex]

    @property
    def natural_frequency(self) -> float:
        """In rad/s."""
        return abs(self.eigenvalue)

    @property
    def hertz(self) -> float:
        """The natural frequency in Hz."""
        return self.natural_frequency / (2 * np.pi)

    @property
    def damping_ratio(self) -> float:
        """Negative for a mode that grows, and NaN for free rigid motion."""
        return -self.eigenvalue.real / self.natural_frequency if self.eigenvalue else np.nan


@dataclasses.dataclass(frozen=True, eq=False)
class LinearModel:
    """ẋ = A·x + B·u and y = C·x + D·u + E·u̇, for small departures from `operating_point`, in SI.

    E is zero unless an output follows the rate of an input, as the torque of a speed source does.
    `stuck` names the contacts that hold.
    """

    A: Float[np.ndarray, "states states"]
    B: Float[np.ndarray, "states inputs"]
    C: Float[np.ndarray, "outputs states"]
    D: Float[np.ndarray, "outputs inputs"]
    E: Float[np.ndarray, "outputs inputs"]
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    operating_point: dict[str, float]
    stuck: tuple[str, ...]

    @property
    def modes(self) -> list[Mode]:
        """From the slowest to the fastest."""
        eigenvalues, vectors = np.linalg.eig(self.A)
        # Rounding would give rigid motion a sign, and with it a damping ratio of ±1.
        eigenvalues[abs(eigenvalues) < 1e-12 * abs(self.A).max(initial=0)] = 0
        found = [
            Mode(
                complex(value), dict(zip(self.states, map(complex, shape / max(shape, key=abs)), strict=True))
            )
            for value, shape in zip(eigenvalues, vectors.T, strict=True)
            if value.imag >= 0
        ]
        return sorted(found, key=lambda mode: mode.natural_frequency)

    def frequency_response(
        self, frequencies: ArrayLike, output: str | None = None, input: str | None = None
    ) -> Complex[np.ndarray, "..."]:
        """The gain at `frequencies` in rad/s, by output, input and frequency. A name takes away its axis."""
        chosen = _position("output", output, self.outputs), _position("input", input, self.inputs)
        s = 1j * np.asarray(frequencies, float)[..., None, None]
        try:
            states = np.linalg.solve(s * np.eye(len(self.states)) - self.A, self.B)
        except np.linalg.LinAlgError:
            raise InputError("The gain is infinite at one of these frequencies. Leave it out.") from None
        return np.moveaxis(self.C @ states + self.D + s * self.E, (-2, -1), (0, 1))[chosen]

    def to_control(self) -> "control.StateSpace":
        """The same system in python-control, whose labels have underscores in place of dots."""
        control = require("control", "control")
        for row, column in np.argwhere(self.E):
            raise InputError(
                f"{self.outputs[row]!r} follows the rate of {self.inputs[column]!r}, which a state-space "
                "system cannot express. Leave out one of them, or use frequency_response."
            )
        groups = {"states": self.states, "inputs": self.inputs, "outputs": self.outputs}
        labels = {key: [name.replace(".", "_") for name in names] for key, names in groups.items()}
        return control.ss(self.A, self.B, self.C, self.D, **labels)

    def plot(self, frequencies: ArrayLike | None = None) -> "go.Figure":
        """A Bode diagram at `frequencies` in rad/s; by default, to a decade beyond the modes."""
        from jaxdrive.figures.series import bode

        if frequencies is None:
            natural = [mode.natural_frequency for mode in self.modes if mode.eigenvalue] or [1.0]
            frequencies = np.geomspace(natural[0] / 10, natural[-1] * 10, 1000)
        gains = self.frequency_response(frequencies)
        pairs = np.ndindex(self.D.shape)
        return bode(frequencies, {f"{self.inputs[j]} → {self.outputs[i]}": gains[i, j] for i, j in pairs})

    def __str__(self) -> str:
        tables = [
            _table("A", self.A, self.states, self.states),
            _table("B", self.B, self.states, self.inputs),
            _table("C", self.C, self.outputs, self.states),
            _table("D", self.D, self.outputs, self.inputs),
        ]
        return "\n\n".join(tables + [_table("E", self.E, self.outputs, self.inputs)] * bool(self.E.any()))


def _position(kind: str, name: str | None, names: Sequence[str]) -> int | slice:
    if name is not None and name not in names:
        raise unknown_name(kind, name, names)
    return slice(None) if name is None else names.index(name)


def _table(title: str, matrix: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> str:
    lines = [[title, *columns]]
    lines += [[name, *(f"{value + 0:.6g}" for value in row)] for name, row in zip(rows, matrix, strict=True)]
    return for_terminal(table(lines, ">" * len(lines[0]), indent=""))
