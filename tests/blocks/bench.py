"""A block between torque sources, and the checks that every core block must pass."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxdrive import Network, blocks, simulate


def on_bench(block):
    """The block as `part`, with a source named after each of its ports."""
    parts, joints = {"part": block}, []
    for port, motion in block.ports.items():
        turning = motion == blocks.ROTATION
        parts[port] = blocks.TorqueSource(0.0) if turning else blocks.ForceSource(0.0)
        joints.append((f"part.{port}", f"{port}.{'shaft' if turning else 'flange'}"))
    return Network(parts, joints)


def run(model, inputs, names, settings=None):
    """Outputs of `part` by their short names, as NumPy arrays."""
    result = simulate(model, inputs, {name: f"part.{name}" for name in names}, settings)
    return {name: np.asarray(result[name]) for name in names}


def assert_account_closes(outputs):
    terms = {name: value for name, value in outputs.items() if name.startswith("power.")}
    balance = sum(-value if ".stored." in name else value for name, value in terms.items())
    largest = max(abs(value).max() for value in terms.values())
    np.testing.assert_allclose(balance, 0, atol=1e-10 * largest)
    for name, value in terms.items():
        assert ".loss." not in name or value.max() < 1e-12 * largest, name


def assert_gradients_match(model, inputs, outputs, unused=(), settings=None):
    """Compare every entry of every parameter of `part` with central differences.

    A parameter must move the outputs, unless it is listed as `unused`.
    """
    values = {name: value for name, value in model.parameters.items() if name.startswith("part.")}
    point, unravel = ravel_pytree(values)
    names = [name[len("part.") :] for name in sorted(values) for _ in range(values[name].size)]
    weights = np.random.default_rng(0).uniform(0.5, 1.5, (len(outputs), inputs.time.size))

    def score(point):
        result = simulate(model.with_values(unravel(point)), inputs, outputs, settings)
        return sum((result[name] * weight).mean() for name, weight in zip(outputs, weights, strict=True))

    along = jax.jit(lambda point, direction: jax.jvp(score, (point,), (direction,)))
    point, moving = np.asarray(point), set()
    for name, direction in zip(names, np.diag(np.where(point == 0, 1, point)), strict=True):
        level, slope = along(point, direction)
        above, below = (along(point + shift * direction, direction)[0] for shift in (1e-7, -1e-7))
        np.testing.assert_allclose(
            slope, (above - below) / 2e-7, rtol=1e-5, atol=2e-7 * abs(level), equal_nan=False, err_msg=name
        )
        moving |= {name} if abs(slope) > 1e-9 * abs(level) else set()
    assert set(names) - moving == set(unused)
