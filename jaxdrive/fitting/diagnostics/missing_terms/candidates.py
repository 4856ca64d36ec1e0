"""Every term that can attach to a problem's inputs, sensors and blocks."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxdrive.blocks.candidates import CandidateTerm
from jaxdrive.blocks.mechanics.inertia import AbstractRigidBody
from jaxdrive.errors import InputError
from jaxdrive.fitting.data.mapping import POSITION_UNITS, SPEED_UNITS
from jaxdrive.fitting.parameters.parameter import DELAY_SAMPLES
from jaxdrive.fitting.problem import Problem
from jaxdrive.fitting.specification import Free
from jaxdrive.network import Network
from jaxdrive.network.paths import spread_out
from jaxdrive.network.topology import GROUND

from .extension import Extension, resolve_block_type

ORDER_TOLERANCE = 0.25
MAX_DELAY_FRACTION = 0.1  # Of a segment. A delay's range excludes samples, and with none left any model fits.
MIN_LAG_SAMPLES = 0.2  # A shorter lag would shorten the solver step, and acts as a delay.


@dataclass(frozen=True)
class Candidate:
    """One term at one target.

    Attributes:
        target: A port, a block, an input or a sensor.
        parameter: The name of the free parameter that holds the term's size.
        is_signed: Whether the size may be negative.
        declaration: What the block declared, or None for a term of an input or a sensor.
    """

    name: str
    target: str
    parameter: str
    unit: str
    is_signed: bool
    declaration: CandidateTerm | None = None

    @property
    def key(self) -> tuple[str, str]:
        """What the forms of one term share, such as a quadratic and a cubic stiffness."""
        return self.name, self.target

    @property
    def is_mode(self) -> bool:
        return self.name == "elastic_mode"

    @property
    def scan(self) -> str | None:
        return self.declaration.scan if self.declaration else None

    @property
    def block_name(self) -> str:
        return self.parameter.partition(".")[0]


def find_unused_name(stem: str, names: Collection[str]) -> str:
    stem = stem.replace(".", "_").replace("[", "_")
    variants = (stem, *(f"{stem}{index}" for index in range(2, len(names) + 3)))
    return next(name for name in variants if name not in names)


def list_candidates(problem: Problem, implicit_shafts: Collection[str]) -> list[Candidate]:
    """Return the candidates in order of preference, which decides between terms that fit equally well."""
    free = {target for parameter in problem.unknowns.parameters.values() for target in parameter.targets}
    recordings = problem.dataset.recordings
    taken = free | {path for run in recordings for path in spread_out(problem.model, run.run.values)}
    return [
        *_list_channel_candidates(problem, taken | problem.unknowns.parameters.keys()),
        *_list_block_candidates(problem.model, taken, implicit_shafts),
    ]


def _list_channel_candidates(problem: Problem, taken: Collection[str]) -> Iterator[Candidate]:
    mapping, model = problem.dataset.mapping, problem.model
    for name, link in mapping.links.items():
        is_input, unit = name in mapping.inputs, mapping.units[name]
        is_discrete = is_input and model.signals[name].held
        if f"{name}.offset" not in taken and not is_discrete and (is_input or unit not in POSITION_UNITS):
            yield Candidate("offset", name, f"{name}.offset", unit, True)
        if f"{name}.delay" in taken or getattr(link, "held", False):
            continue
        # A lagged position could not be fed back by the observer.
        if not is_input and (_find_measured_port(problem, name) or name not in mapping.observed_sensors):
            yield Candidate(
                "lag", name, f"{find_unused_name(f'{name}_sensor', model.blocks)}.lag", "s", False
            )
        yield Candidate("delay", name, f"{name}.delay", "s", True)


def _find_measured_port(problem: Problem, sensor: str) -> str | None:
    port, _, quantity = str(problem.dataset.mapping.sensors[sensor].output).rpartition(".")
    return port if quantity == "speed" and "." in port else None


def _list_block_candidates(
    model: Network, taken: Collection[str], implicit_shafts: Collection[str]
) -> Iterator[Candidate]:
    topology, visited, names = model.topology, set(), set(model.blocks)
    # A term at a joint is named after the joint's rigid body, if it has one.
    blocks = sorted(model.ordered_blocks.items(), key=lambda item: not isinstance(item[1], AbstractRigidBody))
    for name, block in blocks:
        for term in block.list_candidate_terms():
            kind = resolve_block_type(term.block_type or type(block))
            if term.port is None:
                target = block_name = name
                if name in implicit_shafts or f"{name}.{term.coefficient}" in taken:
                    continue
            else:
                target, node = f"{name}.{term.port}", topology.node(name, term.port)
                if node == GROUND or (term.name, node) in visited:
                    continue
                visited.add((term.name, node))
                if not term.scan and _is_fitted_at(model, node, kind, term.coefficient, taken):
                    continue
                stem = name if len(block.ports) == 1 else target
                names.add(block_name := find_unused_name(f"{stem}_{term.name}", names))
            quantity = kind.quantities()[term.coefficient]
            parameter = f"{block_name}.{term.coefficient}"
            yield Candidate(term.name, target, parameter, quantity.unit, quantity.range.lower < 0, term)


def _is_fitted_at(model: Network, node: str, kind: type, field: str, taken: Collection[str]) -> bool:
    return any(
        isinstance(block, kind) and f"{name}.{field}" in taken and model.topology.node(name, port) == node
        for name, block in model.blocks.items()
        for port in block.ports
    )


def describe_block(
    name: str, kind: str | type | None, target: str | None, fields: Mapping[str, Any]
) -> Extension:
    """Return the block `name`, joined to the port `target` if there is one."""
    joints = (
        [[target, f"{name}.{port}"] for port in resolve_block_type(kind).ports] if target and kind else []
    )
    return Extension(blocks={name: ({"type": kind} if kind else {}) | dict(fields)}, joints=joints)


def build_extension(problem: Problem, candidate: Candidate, values: Mapping[str, Any]) -> Extension:
    """Return the addition of `candidate`. `values` holds its `"size"`, and its scanned fields by name."""
    term, size, name = candidate.declaration, float(values["size"]), candidate.block_name
    if term is None:
        return _build_channel_extension(problem, candidate, size)
    fields = {**term.values, term.coefficient: size}
    free = {candidate.parameter: Free()}
    free |= {f"{name}.{field}": Free(lower=lower, upper=upper) for field, (lower, upper) in term.free.items()}
    if term.scan:
        fields[term.scan] = float(values[term.scan])
    if term.scan == "order":
        # Under an observer the angle drifts. With a fixed order, the fit would bias the drag to cancel that.
        order = fields["order"]
        free[f"{name}.order"] = Free(lower=order - ORDER_TOLERANCE, upper=order + ORDER_TOLERANCE, log=False)
        phases = np.asarray(values["phase"]).tolist()
        if len(phases) > 1:
            free[f"{name}.phase"] = Free(start=phases, per_run=True)
        else:
            fields["phase"] = phases[0]
            # Where the initial angle is fitted, it already is the phase.
            if any(x.initial != "fitted" or x.burn_in for x in problem.dataset.segments):
                free[f"{name}.phase"] = Free()
    block = describe_block(name, term.block_type, term.port and candidate.target, fields)
    return block.model_copy(update={"free": free})


def _build_channel_extension(problem: Problem, candidate: Candidate, size: float) -> Extension:
    dataset, link, parameter = problem.dataset, candidate.target, candidate.parameter
    period = max(recording.channels[link].period for recording in dataset.recordings)
    duration = max(segment.period * segment.length for segment in dataset.segments)
    if candidate.name != "offset" and not abs(size) < MAX_DELAY_FRACTION * duration:
        raise InputError(f"{parameter} = {size:.3g} s is too long for segments of {duration:.3g} s.")
    if candidate.name != "lag":
        within = (
            4 * abs(size) if candidate.name == "delay" and 4 * abs(size) > DELAY_SAMPLES * period else None
        )
        return Extension(
            free={parameter: Free(start=dataset.mapping.calibration[parameter] + size, within=within)}
        )
    name, unit, min_lag = candidate.block_name, dataset.mapping.units[link], MIN_LAG_SAMPLES * period
    fields = {"lag": max(size, 2 * min_lag)}
    update: dict[str, Any] = {"measured": {link: f"{name}.reading"}, "free": {parameter: Free(lower=min_lag)}}
    if port := _find_measured_port(problem, link):
        kind = "SpeedSensor" if unit == SPEED_UNITS[0] else "VelocitySensor"
        return describe_block(name, kind, port, fields).model_copy(update=update)
    update["wires"] = {f"{name}.input": dataset.mapping.sensors[link].output}
    return describe_block(name, "Sensor", None, fields | {"unit": unit}).model_copy(update=update)
