"""The interface of a block."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from jaxdrive.arrays import is_traced
from jaxdrive.errors import InputError
from jaxdrive.modules import Module

from .candidates import CandidateTerm, list_friction_terms
from .fields import Quantity, Scalar
from .terms import NOTHING, Dynamics, Motion, Now, Power, Start, Structure, Update

Rule = tuple[Any, str]


class AbstractBlock(Module):
    """A part of a drivetrain. A block overrides only the methods that it needs.

    `ports` maps port names to `ROTATION` or `TRANSLATION`, and `states` maps the names of continuous states
    to their units. Either may be a property where it depends on an option.

    `is_linear = True` declares that the block's torques, state rates and outputs are affine in its speeds,
    states and signals, and do not depend on time or memory. A subclass does not inherit the declaration.
    """

    ports: ClassVar[Mapping[str, Motion]] = NOTHING
    states: ClassVar[Mapping[str, str]] = NOTHING
    is_linear: ClassVar[bool] = False

    @property
    def has_impacts(self) -> bool:
        """Whether surfaces collide. An impact lowers the solver's order, so a fit takes shorter steps."""
        return False

    def structure(self, memory: Mapping[str, Scalar]) -> Structure:
        """Inertias, gears and contacts. They may depend on parameters and memory, but not on signals."""
        return Structure()

    def configurations(self) -> list[Mapping[str, Scalar]]:
        """The memory of each structure that a run may visit, such as one for each gear."""
        return [NOTHING]

    def start(self) -> Start:
        """Initial values. Signals that an input drives have their first value here."""
        return Start()

    def dynamics(self, now: Now) -> Dynamics:
        """Torques, state rates and friction capacities."""
        return Dynamics()

    def update(self, now: Now, step: Scalar) -> Update:
        """Advance the memory for the coming step, which lasts `step` seconds."""
        return Update()

    def remember(self, now: Now) -> Mapping[str, Scalar]:
        """Values for the next evaluation, where reading them at once would close an algebraic loop."""
        return NOTHING

    def power(self, now: Now) -> Power:
        """The power terms of the torques that `dynamics` applies."""
        return Power()

    def rules(self) -> Iterable[Rule]:
        """Conditions between parameters, each with its message. Use operators only: values may be traced."""
        return ()

    def faults(self, now: Now) -> Iterable[Rule]:
        """Conditions that fail a run when they become true, each with its message."""
        return ()

    def list_candidate_terms(self) -> list[CandidateTerm]:
        """The terms that a fit tests for at this block. By default, friction and drag at each port."""
        return [term for port, motion in self.ports.items() for term in list_friction_terms(port, motion)]

    def required_signals(self) -> Iterable[str]:
        """The signals that need a value, an input or a wire. Override it if an option leaves one unused."""
        return [name for name, quantity in self.quantities().items() if quantity.is_signal]

    @classmethod
    @functools.cache
    def quantities(cls) -> dict[str, Quantity]:
        """The unit and range of each parameter and signal."""
        fields = dataclasses.fields(cls)
        return {field.name: field.metadata["quantity"] for field in fields if "quantity" in field.metadata}

    @classmethod
    @functools.cache
    def output_units(cls) -> dict[str, str]:
        """The unit of each method marked with `output`."""
        members = inspect.getmembers(cls, lambda member: hasattr(member, "output_unit"))
        return {name: member.output_unit for name, member in members}

    def conditions(self) -> Iterable[Rule]:
        """Everything that valid parameters satisfy: their ranges, then the block's rules."""
        for name, quantity in self.quantities().items():
            if (value := getattr(self, name)) is not None:
                yield quantity.range.contains(value), f"{name} must be {quantity.range.words}"
        yield from self.rules()

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with other field values, neither converted nor checked."""
        changed = copy.copy(self)
        for name, value in values.items():
            object.__setattr__(changed, name, value)
        return changed

    def __check_init__(self) -> None:
        kind = type(self).__name__
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata.get("choices")
            if choices and value not in choices:
                raise InputError(f"{kind}: {field.name} must be one of {choices}, not {value!r}.")
            quantity = field.metadata.get("quantity")
            if quantity and value is None and field.default is not None:
                raise InputError(f"{kind}: {field.name} needs a value.")
            if quantity and value is not None and value.ndim not in quantity.ranks:
                raise InputError(f"{kind}: {field.name} cannot have the shape {value.shape}.")
        for holds, message in self.conditions():
            if not is_traced(holds) and not holds:
                raise InputError(f"{kind}: {message}.")
