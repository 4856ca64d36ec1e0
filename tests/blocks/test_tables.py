import jax
import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator, CubicSpline, interp1d

from jaxdrive.blocks.tables import interpolate

AXES = (np.array([1.0, 2, 4, 4.5, 7]), np.array([-3.0, 0, 1, 5]), np.array([10.0, 20, 24]))
TABLE = np.random.default_rng(0).uniform(0, 1, (5, 4, 3))
CURVES = {
    "flat": lambda x, y: interp1d(x, y, "previous", axis=0),
    "nearest": lambda x, y: interp1d(x, y, "nearest-up", axis=0),
    "linear": lambda x, y: interp1d(x, y, axis=0),
    "lagrange": lambda x, y: interp1d(x, y, axis=0),
    "spline": lambda x, y: CubicSpline(x, y, bc_type="natural"),
}


def read(table, axes, points, *arguments, **options):
    return jax.jit(jax.vmap(lambda point: interpolate(table, axes, list(point), *arguments, **options)))(
        points
    )


@pytest.mark.parametrize("method", CURVES)
def test_three_axes_match_scipy_and_hold_their_edges(method):
    breakpoints, ties = [[2, 0, 20], [7, 5, 24], [1, -3, 10]], [[3, 0.5, 15]]
    points = np.vstack([np.random.default_rng(1).uniform([0, -4, 5], [8, 6, 30], (40, 3)), breakpoints, ties])
    for point, value in zip(points, read(TABLE, AXES, points, method), strict=True):
        expected = TABLE
        for axis, coordinate in zip(AXES, point, strict=True):
            expected = CURVES[method](axis, expected)(np.clip(coordinate, axis[0], axis[-1]))
        assert value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("values", [TABLE[:, 0, 0], np.array([0.9, 0.7, 0.7, 0.7, 0.7])])
def test_smooth_is_modified_akima_and_continues_along_its_end_slopes(values):
    points = np.linspace(-1, 9, 101)
    curve, inside = Akima1DInterpolator(AXES[0], values, method="makima"), np.clip(points, 1, 7)
    found = read(values, AXES[:1], points[:, None], "smooth", extrapolate=True)
    np.testing.assert_allclose(found, curve(inside) + curve(inside, 1) * (points - inside), atol=1e-12)


def test_linear_extrapolation_a_layer_and_an_axis_of_one_point():
    points = np.array([[-5.0, 3], [0.5, 30], [9, 10]])
    found = read(TABLE[..., :1], (AXES[1], AXES[2][:1]), points, extrapolate=True, layer=2)
    expected = interp1d(AXES[1], TABLE[2, :, 0], fill_value="extrapolate")(points[:, 0])
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("method", ["flat", "nearest"])
def test_stepped_methods_have_a_gradient_in_one_cell_and_none_in_the_query(method):
    gradient = jax.grad(lambda table, point: interpolate(table, AXES[:1], [point], method), (0, 1))
    cells, query = jax.jit(gradient)(TABLE[:, 0, 0], 2.5)
    assert cells.tolist() == [0, 1, 0, 0, 0]
    assert query == 0


@pytest.mark.parametrize("method", ["spline", "smooth"])
def test_cubic_gradients_in_values_breakpoints_and_query(method):
    def value(packed):
        return interpolate(packed[:5], [packed[5:10]], [packed[10]], method)

    packed, both = np.concatenate([TABLE[:, 0, 0], AXES[0], [3.1]]), jax.jit(jax.value_and_grad(value))
    differences = [(both(packed + step)[0] - both(packed - step)[0]) / 2e-6 for step in 1e-6 * np.eye(11)]
    np.testing.assert_allclose(both(packed)[1], differences, atol=1e-8)
