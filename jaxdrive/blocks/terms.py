"""The terms in which a block states its physics.

A *node* is a point with one speed: a port, or any other name that a block uses in its structure. A *row*
maps nodes to coefficients, and so stands for a relative speed such as `{"a": 1, "b": -1}`. Torques and
forces are positive along their node's positive motion; "torque" stands for a force on a sliding node.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from .fields import Scalar

Row = Mapping[str, Scalar]
NOTHING: Mapping = MappingProxyType({})


class Motion(NamedTuple):
    """The kind of a port, told by its units."""

    speed_unit: str
    torque_unit: str
    torque_name: str


ROTATION = Motion("rad/s", "N*m", "torque")
TRANSLATION = Motion("m/s", "N", "force")


class Mesh(NamedTuple):
    """A rigid gear, which keeps the speed `input` equal to `output`: `Mesh({"a": 1}, {"b": ratio})`.

    A `lossy` mesh needs a `MeshLoss` of the same name in the block's dynamics.
    """

    input: Row
    output: Row
    lossy: bool = False


class Spring(NamedTuple):
    """The largest stiffness and damping along a row. It applies no torque: it tells how short a step must be.

    Speeds that nothing else sets start so that a row with a stiffness does not move.
    """

    row: Row
    stiffness: Scalar = 0
    damping: Scalar = 0


class Structure(NamedTuple):
    """What a block is made of. It stays the same throughout a step."""

    inertias: Mapping[str, Scalar] = NOTHING
    meshes: Mapping[str, Mesh] = NOTHING
    contacts: Mapping[str, Row] = NOTHING  # The slip of each; its `Friction` comes from the dynamics.
    springs: tuple[Spring, ...] = ()
    time_constants: tuple[Scalar, ...] = ()  # Of the block's own states; they too limit the step.
    prescribed: tuple[str, ...] = ()  # Nodes whose `Drive` comes from the dynamics.


class Friction(NamedTuple):
    """The capacities of a dry contact. A `one_way` contact never slips backward, whatever the load.

    While `capturing` is true the limit against the slip is lifted, so the last of it goes as by an impulse.
    """

    kinetic: Scalar
    static: Scalar
    one_way: bool = False
    capturing: Scalar = False


class MeshLoss(NamedTuple):
    """A mesh's efficiency, and its drag at input speed while power flows forward and backward."""

    efficiency: Scalar
    forward_drag: Scalar = 0
    backward_drag: Scalar = 0


class Drive(NamedTuple):
    """The motion that a prescribed node follows."""

    speed: Scalar
    acceleration: Scalar


class Dynamics(NamedTuple):
    """What a block does at one instant."""

    torques: Mapping[str, Scalar] = NOTHING  # On its nodes.
    rates: Mapping[str, Scalar] = NOTHING  # Of its states.
    friction: Mapping[str, Friction] = NOTHING
    mesh_losses: Mapping[str, MeshLoss] = NOTHING
    drives: Mapping[str, Drive] = NOTHING


class Start(NamedTuple):
    """How a block begins a run."""

    speeds: Mapping[str, Scalar | None] = NOTHING  # None leaves a node to its neighbours, or at rest.
    states: Mapping[str, Scalar] = NOTHING  # A state that is left out starts at zero.
    memory: Mapping[str, Scalar] = NOTHING  # What `update` changes, once a step.
    remembered: Mapping[str, Scalar] = NOTHING  # What `remember` renews.
    stuck: tuple[Row, ...] = ()  # Rows that start without slip, where the speeds leave that open.
    slip_limits: Mapping[str, Scalar] = NOTHING  # Contacts that must begin with less slip than this.


class Update(NamedTuple):
    """A discrete change, made at the beginning of a step."""

    memory: Mapping[str, Scalar] = NOTHING
    impulses: Mapping[str, Scalar] = NOTHING  # Momentum added to nodes, under the new structure.


class Power(NamedTuple):
    """A block's own power terms. Those of its ports, inertias, contacts and meshes are added for it."""

    losses: Mapping[str, Scalar] = NOTHING  # Never positive.
    stored: Mapping[str, Scalar] = NOTHING  # Positive while energy grows.
    supplied: Mapping[str, Scalar] = NOTHING  # From outside the network, positive inward.


class Now(Protocol):
    """One block's view of one instant. Everything is computed when it is first asked for."""

    @property
    def time(self) -> Scalar: ...

    def speed(self, node: str) -> Scalar: ...

    def state(self, name: str) -> Scalar: ...

    def memory(self, name: str) -> Scalar: ...

    def remembered(self, name: str) -> Scalar: ...

    def signal_rate(self, name: str) -> Scalar:
        """The slope of a signal that is driven by a linear input, and otherwise zero."""

    def slip(self, contact: str) -> Scalar:
        """The slip speed of a contact, or the input speed of a lossy mesh."""

    # The rest follows from every block's dynamics, so `dynamics` itself cannot ask for it.

    def acceleration(self, node: str) -> Scalar: ...

    def port_torque(self, port: str) -> Scalar:
        """The torque that the rest of the network applies to this block."""

    def friction(self, contact: str) -> Scalar:
        """The torque against the slip of a contact, or lost in a lossy mesh."""

    def stuck(self, contact: str) -> Scalar:
        """1 while a contact or lossy mesh holds, otherwise 0."""

    def mesh_torque(self, mesh: str) -> Scalar:
        """The torque that enters a mesh on its input side."""
