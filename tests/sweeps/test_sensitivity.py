import numpy as np
import pytest

from jaxdrive import InputError, Inputs, sweeps
from tests.sweeps import sled

CUBE = dict.fromkeys("xyz", (-np.pi, np.pi))


def ishigami(design):
    return np.sin(design["x"]) * (1 + 0.1 * design["z"] ** 4) + 7 * np.sin(design["y"]) ** 2


def assert_inside(estimates, exact):
    for estimate, value in zip(estimates.values(), exact, strict=True):
        assert estimate.lower - 1e-9 <= value <= estimate.upper + 1e-9
        assert estimate.margin < 0.1


def test_sobol_indices_of_the_ishigami_function():
    design = sweeps.SobolDesign(CUBE, 2048)
    indices = design.analyse({"f": ishigami(design)})
    x, y, xz = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 8 * 0.01 * np.pi**8 / 225
    assert_inside(indices.first_order["f"], np.array([x, y, 0]) / (x + y + xz))
    assert_inside(indices.total["f"], np.array([x + xz, y, xz]) / (x + y + xz))
    assert not indices.notes
    assert [bar.name for bar in indices.plot().data] == ["first order", "total"]


def test_sobol_indices_of_a_simulation():
    """The sled's peak acceleration is force over mass, a product of independent factors."""
    design = sweeps.SobolDesign(sled.RANGES, 1024)
    result = sled.run(design)
    indices = design.analyse({"peak": result["peak"]})
    (mean_a, square_a), (mean_b, square_b) = (np.log(3) / 2, 1 / 3), (1.25, 1.75)
    a, b = (square_a - mean_a**2) * mean_b**2, (square_b - mean_b**2) * mean_a**2
    whole = square_a * square_b - (mean_a * mean_b) ** 2
    assert_inside(indices.first_order["peak"], [a / whole, 0, b / whole])
    assert_inside(indices.total["peak"], [1 - b / whole, 0, 1 - a / whole])
    with pytest.raises(InputError, match="other samples"):
        sweeps.SobolDesign(sled.RANGES, 1024, seed=1).analyse(result)


def test_too_few_samples_failures_and_constants_are_reported():
    few = sweeps.SobolDesign(CUBE, 32)
    with pytest.warns(UserWarning, match=r"too few samples.*Use \d+ points"):
        few.analyse({"f": ishigami(few)})
    design = sweeps.SobolDesign(CUBE, 1024)
    outputs = {
        "rare": np.where(np.arange(design.count) == 5, np.nan, ishigami(design)),
        "common": np.where(design["x"] > 3, np.inf, ishigami(design)),
        "constant": np.ones(design.count),
    }
    with pytest.warns(UserWarning):
        indices = design.analyse(outputs)
    assert indices.first_order["rare"]["y"].value == pytest.approx(0.442, abs=0.02)
    assert np.isnan([indices.total["common"]["y"], indices.total["constant"]["y"]]).all()
    assert {note.split(":")[0] for note in indices.notes} == set(outputs)


def test_morris_tells_linear_from_nonlinear_from_idle():
    design = sweeps.MorrisDesign({"linear": (0, 2), "periodic": (-np.pi, np.pi), "idle": (0, 1)}, 64)
    values = -3 * design["linear"] + np.sin(design["periodic"]) ** 2
    screening = design.analyse({"f": values})
    assert screening.mean["f"]["linear"] == pytest.approx((-6, -6, -6))
    assert screening.magnitude["f"]["linear"].value == pytest.approx(6)
    assert screening.spread["f"]["linear"].upper < 1e-9 and screening.magnitude["f"]["idle"].upper == 0
    assert screening.magnitude["f"]["periodic"].lower > 0.3 and screening.spread["f"]["periodic"].lower > 0.3
    assert len(screening.plot().data) == 2
    with pytest.warns(UserWarning, match="1 of 256 runs failed"):
        design.analyse({"f": np.append(values[:-1], np.nan)})
    few = sweeps.MorrisDesign(CUBE, 4)
    with pytest.warns(UserWarning, match="too few"):
        few.analyse({"f": ishigami(few)})


def test_local_gradients_and_elasticities_match_the_closed_form():
    times = np.linspace(0, 4, 41)
    inputs = Inputs(times, {"push.force": np.full(41, 3.0)})
    local = sweeps.local_sensitivity(sled.MODEL, inputs, sled.RANGES.keys(), sled.SPEED)
    decay = np.exp(-times / 2)
    np.testing.assert_allclose(local.gradients[sled.SPEED]["sled.mass"], -0.75 * times * decay, atol=1e-9)
    elasticities = local.elasticities(sled.SPEED)
    assert np.isnan(elasticities["sled.mass"][0])
    np.testing.assert_allclose(elasticities["push.force.scale"][1:], 1)
    # Scaling mass, damping and force together changes nothing.
    np.testing.assert_allclose(sum(elasticities.values())[1:], 0, atol=1e-9)
    assert next(iter(local.ranking(sled.SPEED).items())) == ("push.force.scale", pytest.approx(1))
    assert len(local.plot(sled.SPEED, elasticities=True).data) == 3
    with pytest.raises(InputError, match="different values"):
        sweeps.local_sensitivity(sled.MODEL, inputs, {"both": ["sled.mass", "sled.damping"]}, sled.SPEED)
