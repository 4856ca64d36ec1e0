import numpy as np
import pytest

from jaxdrive import Free, Network, Run, blocks, fit
from jaxdrive.errors import InputError
from jaxdrive.fitting.problem import Problem
from jaxdrive.vehicles import two_inertias

TIME = np.arange(101) / 100
LINKS = {"drive.torque": "torque"}, {"load.shaft.speed": "speed"}
# Without damping to the ground, 0.03 N·m accelerates the two inertias at 1 rad/s².
LOG = {"time": TIME, "torque": 0.03 + 0 * TIME, "speed": TIME}
MODEL = two_inertias({"motor.damping": 0.0, "load.damping": 0.0})


def bounds(free, model=MODEL):
    unknowns = Problem.of(model, Run(log=LOG, initial="model"), *LINKS, free).unknowns
    return np.array([unknowns.values(unknowns.lower), unknowns.values(unknowns.upper)])


def test_within_bounds_each_entry_about_its_own_start():
    parts = {**MODEL.blocks, "pedal": blocks.Ramps([2, 5, 9], [1, 0, 1], 1.0)}
    model = Network(parts, MODEL.topology.joints)
    found = bounds({"pedal.times": Free(within="1 s", upper=9.5)}, model)
    np.testing.assert_allclose(found, [[1, 4, 8], [3, 6, 9.5]])


def test_within_may_widen_a_delay_and_must_be_positive():
    np.testing.assert_allclose(bounds({"drive.torque.delay": Free(within="200 ms")}), [[-0.2], [0.2]])
    with pytest.raises(InputError, match=r"load\.inertia.*`within` must be positive"):
        bounds({"load.inertia": Free(within=0)})


def test_a_stiffer_validation_run_gets_a_shorter_step():
    stiffer = Run(log=dict(LOG), values={"shaft.stiffness": 1e5})
    result = fit(MODEL, LOG, *LINKS, ["load.inertia"], validation=[stiffer])
    assert result.validation["load.shaft.speed"].rmse < 0.01
