"""Which ports are joined, and which signals are wired."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

from jaxdrive.blocks.base import AbstractBlock
from jaxdrive.blocks.fields import Quantity, Scalar
from jaxdrive.blocks.terms import Row
from jaxdrive.errors import InputError, unknown_name

from .algebra import combine

GROUND = "ground"
MAXIMUM_BLOCKS = 200


@dataclasses.dataclass(frozen=True)
class Topology:
    """The part of a network that holds no numbers. A node is named after the first port of its joint."""

    names: tuple[str, ...]
    joints: tuple[tuple[str, ...], ...]
    wires: tuple[tuple[str, str], ...]

    @functools.cached_property
    def _nodes(self) -> dict[str, str]:
        return {port: GROUND if GROUND in joint else joint[0] for joint in self.joints for port in joint}

    def node(self, block: str, local: str) -> str:
        name = f"{block}.{local}"
        return self._nodes.get(name, name)

    def row(self, block: str, local: Row) -> dict[str, Scalar]:
        """A block's row over the network's nodes. The ground never moves, so it is left out."""
        row = combine((1, {self.node(block, name): value}) for name, value in local.items())
        row.pop(GROUND, None)
        return row


def signal_quantities(blocks: Mapping[str, AbstractBlock]) -> dict[str, Quantity]:
    """Every signal that an input or a wire may drive."""
    return {
        f"{name}.{field}": quantity
        for name, block in blocks.items()
        for field, quantity in block.quantities().items()
        if quantity.is_signal
    }


def connect(
    blocks: Mapping[str, AbstractBlock], joints: Iterable[Sequence[str]], wires: Mapping[str, str]
) -> Topology:
    """Check the names, and merge joints that share a port."""
    if not 0 < len(blocks) <= MAXIMUM_BLOCKS:
        raise InputError(f"A network holds 1 to {MAXIMUM_BLOCKS} blocks, not {len(blocks)}.")
    for name, block in blocks.items():
        if not name or "." in name or "[" in name or name == GROUND:
            raise InputError(f"A block cannot be named {name!r}: avoid dots, brackets and {GROUND!r}.")
        if not isinstance(block, AbstractBlock):
            raise InputError(f"{name!r} is a {type(block).__name__}, not a block.")
    ports = {
        f"{name}.{port}": motion for name, block in blocks.items() for port, motion in block.ports.items()
    }
    merged: list[list[str]] = []
    for joint in joints:
        if isinstance(joint, str):
            raise InputError(f"A joint is a list of ports: write [{joint!r}, ...] instead of {joint!r}.")
        for port in joint:
            if port != GROUND and port not in ports:
                raise unknown_name("port", port, [*ports, GROUND])
        touching = [other for other in merged if (set(other) & set(joint)) - {GROUND}]
        union = list(dict.fromkeys([port for other in touching for port in other] + list(joint)))
        if len({ports[port] for port in union if port != GROUND}) > 1:
            raise InputError(f"The joint {union} mixes turning and sliding ports. Put a tire between them.")
        merged = [other for other in merged if other not in touching] + [union]
    joined = {port for joint in merged for port in joint}
    for port in ports:
        if port not in joined:
            raise InputError(
                f"The port {port!r} is not joined to anything. Join it to another port or to {GROUND!r}, "
                f"or list it alone, as [{port!r}], to leave it free."
            )
    signals = signal_quantities(blocks)
    for target in wires:
        if target not in signals:
            raise unknown_name("signal", target, signals)
    return Topology(tuple(blocks), tuple(map(tuple, merged)), tuple(wires.items()))
