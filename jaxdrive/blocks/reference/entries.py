"""The ways in which a reference's names stand for one field.

Each entry reads its field from the reference's values, or leaves it at its default, and writes it back.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.errors import InputError

Values = Mapping[str, Any]
ON_OFF = {
    "off": False,
    "on": True,
    "false": False,
    "true": True,
    "0": False,
    "1": True,
    "0.0": False,
    "1.0": True,
}


def _pick(name: str, value: Any, meanings: Values) -> Any:
    for words, meaning in meanings.items():
        if str(np.squeeze(value)).strip().casefold() == words.casefold():
            return meaning
    raise InputError(f"{name} must be one of {tuple(meanings)}, not {value!r}.")


def _is_on(values: Values, name: str) -> bool:
    return _pick(name, values.get(name, False), ON_OFF)


def _numbers(name: str, value: Any, rank: int) -> Any:
    """MAT files hold numbers and vectors as matrices, and drop a table's last axes of one point."""
    try:
        array = np.asarray(value, float)
    except (ValueError, TypeError):
        raise InputError(f"{name} must be a number or an array of numbers, not {value!r}.") from None
    if rank > 1:
        return array.reshape(array.shape + (1,) * (rank - array.ndim))
    if array.squeeze().ndim > rank:
        raise InputError(
            f"{name} must be {'a vector' if rank else 'one number'}, not of shape {array.shape}."
        )
    return array.squeeze()


class Number(NamedTuple):
    """A parameter in the same unit. An initial speed that is left open is written as rest."""

    name: str
    field: str
    rank: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def read(self, values: Values) -> Values:
        if self.name not in values:
            return {}
        array = _numbers(self.name, values[self.name], self.rank)
        return {self.field: np.atleast_1d(array) if self.rank else array}

    def write(self, block: Any) -> Values:
        value = getattr(block, self.field)
        return {self.name: np.array(0 if value is None else value, float)}


class PerGear(Number):
    """A vector, for which the block may have one value."""

    def read(self, values: Values) -> Values:
        return {self.field: _numbers(self.name, values[self.name], 1)} if self.name in values else {}

    def write(self, block: Any) -> Values:
        return {self.name: np.full(len(block.gears), getattr(block, self.field), float)}


class InitialGear(Number):
    """Left out while it depends on an input."""

    def read(self, values: Values) -> Values:
        return {
            field: int(gear) if gear % 1 == 0 else float(gear) for field, gear in super().read(values).items()
        }

    def write(self, block: Any) -> Values:
        gear = block.gear if block.initial_gear is None else block.initial_gear
        return {} if gear is None else {self.name: np.array(gear, float)}


class Choice(NamedTuple):
    """An option. `meanings` maps the reference's words to ours; without any it is a check box."""

    name: str
    field: str
    meanings: Values | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def read(self, values: Values) -> Values:
        if self.name not in values:
            return {}
        return {self.field: _pick(self.name, values[self.name], self.meanings or ON_OFF)}

    def write(self, block: Any) -> Values:
        value = getattr(block, self.field)
        return {
            self.name: {ours: words for words, ours in self.meanings.items()}[value]
            if self.meanings
            else value
        }


class Switched(NamedTuple):
    """An entry with a check box. Unchecked, our field is `off`, and `default` is written for it."""

    name: str
    entry: Number | Choice
    default: Any
    off: Any = None

    @property
    def field(self) -> str:
        return self.entry.field

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, self.entry.name

    def read(self, values: Values) -> Values:
        return self.entry.read({self.entry.name: self.default, **values}) if _is_on(values, self.name) else {}

    def write(self, block: Any) -> Values:
        if np.array_equal(getattr(block, self.field), self.off):
            default = self.default if isinstance(self.default, str) else np.array(self.default)
            return {self.name: False, self.entry.name: default}
        return {self.name: True, **self.entry.write(block)}


class Efficiency(NamedTuple):
    """`eta` or `eta_tbl`, whichever an option selects by its two `words`."""

    words: tuple[str, str]
    plain: Number
    table: Number
    name: str = "Efficiency factors"
    field: str = "efficiency"

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, self.plain.name, self.table.name

    def read(self, values: Values) -> Values:
        entries = dict(zip(self.words, (self.plain, self.table), strict=True))
        entry = _pick(self.name, values.get(self.name, self.words[0]), entries)
        given = self.table.name in values
        if (entry is self.table and not given) or (given and self.name not in values):
            raise InputError(f"{self.table.name} and {self.name} = {self.words[1]!r} go together. Give both.")
        return entry.read(values)

    def write(self, block: Any) -> Values:
        return {
            self.name: self.words[block.has_table],
            **(self.table if block.has_table else self.plain).write(block),
        }


Entry = Number | Choice | Switched | Efficiency
