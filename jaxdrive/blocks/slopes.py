"""The slopes that cubic interpolants take at their breakpoints, along the last axis of a table."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def natural_spline_slopes(
    breakpoints: Float[Array, " points"], values: Float[Array, "... points"]
) -> Float[Array, "... points"]:
    """Curvature is continuous, and zero at both ends."""
    weights = 1 / jnp.diff(breakpoints)
    before, after = jnp.pad(weights, (1, 0)), jnp.pad(weights, (0, 1))
    pulls = jnp.moveaxis(3 * jnp.diff(values) * weights**2, -1, 0)
    none = jnp.zeros_like(pulls[:1])
    targets = jnp.concatenate([none, pulls]) + jnp.concatenate([pulls, none])

    # The tridiagonal solve is written out, because a LAPACK call would split the compiled run in two.
    def eliminate(previous: tuple[Array, Array], row: tuple[Array, Array, Array]) -> tuple:
        (factor, offset), (below, above, target) = previous, row
        pivot = 2 * (below + above) - below * factor
        reduced = above / pivot, (target - below * offset) / pivot
        return reduced, reduced

    def substitute(following: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        slope = row[1] - row[0] * following
        return slope, slope

    rows: tuple = jax.lax.scan(eliminate, (before[0], none[0]), (before, after, targets))[1]
    return jnp.moveaxis(jax.lax.scan(substitute, none[0], rows, reverse=True)[1], 0, -1)


def modified_akima_slopes(
    breakpoints: Float[Array, " points"], values: Float[Array, "... points"]
) -> Float[Array, "... points"]:
    """A mean of the two adjacent chords that favours the side where the table is flatter."""
    chords = jnp.diff(values) / jnp.diff(breakpoints)
    for _ in range(2):
        first, last = 2 * chords[..., :1] - chords[..., 1:2], 2 * chords[..., -1:] - chords[..., -2:-1]
        chords = jnp.concatenate([first, chords, last], axis=-1)
    unevenness = abs(jnp.diff(chords)) + abs(chords[..., 1:] + chords[..., :-1]) / 2
    behind, ahead = unevenness[..., :-2], unevenness[..., 2:]
    total = behind + ahead
    share = jnp.where(total > 0, behind / jnp.where(total > 0, total, 1), 0.5)
    return (1 - share) * chords[..., 1:-2] + share * chords[..., 2:-1]
