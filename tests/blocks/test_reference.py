import dataclasses

import jax
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from jaxdrive import InputError, Inputs, Network, blocks, simulate
from jaxdrive.blocks import AutomatedManualTransmission as Transmission
from jaxdrive.blocks import (
    OpenDifferential,
    Tire,
    TwoMassDriveline,
    from_reference,
    reference_outputs,
    to_reference,
)
from jaxdrive.blocks.reference import REFERENCES

AXES = {
    "Trq_bpts": [25, 50, 75, 100, 150, 200, 250],
    "omega_bpts": [52.4, 78.5, 105, 131, 157, 183, 209, 262, 314, 419, 524],
}
# fmt: off
DEFAULTS = {
    OpenDifferential: {
        "Efficiency factors": "Constant", "Interpolation method": "Linear point-slope",
        "Input temperature": False, "Crown wheel located": "left", "Ndiff": 4, "Jd": 0.1, "bd": 1e-3,
        "Jw1": 0.1, "Jw2": 0.1, "bw1": 1e-3, "bw2": 1e-3, "omegaw1o": 0, "omegaw2o": 0, "eta": 1,
        "Temp_bpts": [290, 358], "Tamb": 297.15, **AXES,
    },
    Transmission: {
        "Control type": "Ideal integrated controller", "Efficiency factors": "Gear only", "Jin": 0.01,
        "bin": 0.001, "omegain_o": 0, "G": [-1, 0, 1, 2, 3, 4, 5], "N": [-4.47, 1, 4.47, 2.47, 1.47, 1, 0.8],
        "Jout": [0.128, 0.01, 0.128, 0.1, 0.062, 0.028, 0.01],
        "bout": [0.003, 0.001, 0.003, 0.0025, 0.002, 0.001, 0.001],
        "eta": [0.9, 0.9, 0.9, 0.9, 0.9, 0.95, 0.95], "Temp_bpts": [313, 358], "omega_o": 0, "G_o": 0,
        "tauc": 0.02, "ts": 0.25, "tc": 0.5, "R": 0.2, "K_c": 5000, "mus": 0.6, "muk": 0.4,
        "Clutch initially locked": False, "Synchronizer initially locked": False, **AXES,
    },
    TwoMassDriveline: {
        "I_f": 0.2, "i_t": 12, "k_s": 8000, "c_s": 40, "I_w": 1, "m": 1400, "r": 0.3, "g": 9.80665,
    },
    Tire: {
        "tire_radius": 0.3, "slip_friction_parameterization": "Relative",
        "friction_model": "Fixed kinetic friction coefficient", "static_friction_coefficient": 0.9,
        "kinetic_friction_coefficient": 0.7, "slip_vector": [0, 0.02, 0.06, 0.15, 0.6, 1],
        "kinetic_friction_coefficient_vector": [0.89, 0.88, 0.8, 0.75, 0.7, 0.7],
        "friction_interpolation_method": "Linear", "friction_extrapolation_method": "Linear",
        "enable_compliance": False, "k_longitudinal": 1e6, "C_longitudinal": 1000, "enable_inertia": False,
        "I_tire": 1, "w_start": 0, "enable_resistance": False,
        "rolling_resistance_parameterization": "Constant coefficient",
        "const_rolling_resistance_coefficient": 0.015, "v_threshold": 0.001, "p_tire": 250000,
        "alpha": -0.003, "beta": 0.97, "coefficient_a": 0.0084, "coefficient_b": 0.00062,
        "coefficient_c": 0.00016, "v_traction_threshold": 0.01, "F_vertical_threshold": 10,
        "initial_traction_state": "Tire is initially slipping",
    },
}
# Every option away from its default.
OPTIONS = {
    OpenDifferential: {
        "efficiency": np.full((7, 11, 2), 0.9), "interpolation": "spline", "crown_wheel_side": "right",
        "needs_temperature": True, "initial_axle1_speed": 3, "initial_axle2_speed": 4,
    },
    Transmission: {
        "efficiency": np.full((7, 7, 11, 2), 0.9), "control": "external", "initial_gear": -1,
        "clutch_initially_locked": True, "synchroniser_initially_locked": True, "initial_input_speed": 3,
        "initial_output_speed": 4,
    },
    TwoMassDriveline: {},
    Tire: {
        "friction_model": "table", "interpolation": "smooth", "extrapolation": "error", "stiffness": 2e5,
        "inertia": 2, "initial_speed": 3, "rolling_resistance": "j2452", "slip_output": "absolute",
        "initially_gripping": True, "traction_threshold": 0.5, "regrips_at_threshold": True,
    },
}
# fmt: on


def fields(block):
    return {field.name: getattr(block, field.name) for field in dataclasses.fields(block)}


@pytest.mark.parametrize("kind", REFERENCES)
def test_the_defaults_are_the_references(kind):
    np.testing.assert_equal(to_reference(kind()), DEFAULTS[kind])
    np.testing.assert_equal(to_reference(from_reference(kind, DEFAULTS[kind])), DEFAULTS[kind])
    np.testing.assert_equal(fields(from_reference(kind, {})), fields(kind()))


@pytest.mark.parametrize("kind", REFERENCES)
def test_every_field_survives_a_mat_file(kind, tmp_path):
    generator = np.random.default_rng(0)
    block = jax.tree.map(lambda value: value * generator.uniform(1, 1.005), kind(**OPTIONS[kind]))
    values = to_reference(block)
    savemat(tmp_path / "block.mat", {f"v{i}": value for i, value in enumerate(values.values())})
    loaded = loadmat(tmp_path / "block.mat")
    again = from_reference(kind, {name: loaded[f"v{i}"] for i, name in enumerate(values)})
    np.testing.assert_equal(fields(again), fields(block))


def test_names_reach_the_fields_that_they_mean():
    differential = from_reference(OpenDifferential, {"Jw2": 2, "bw1": 0.5, "omegaw2o": 7})
    assert (differential.axle2_inertia, differential.axle1_damping, differential.initial_axle2_speed) == (
        2,
        0.5,
        7,
    )
    gearbox = from_reference(
        Transmission, {"omegaout_o": 9, "Jout": 0.3, "Synchronizer initially locked": "on"}
    )
    assert (gearbox.initial_output_speed, gearbox.synchroniser_initially_locked) == (9, True)
    assert to_reference(gearbox)["Jout"].tolist() == [0.3] * 7
    assert "G_o" not in to_reference(Transmission(initial_gear="commanded"))
    tire = from_reference(Tire, {"enable_compliance": True, "I_tire": 3, "w_start": 5}, normal_load=10)
    assert (tire.stiffness, tire.inertia, tire.initial_speed, tire.normal_load) == (1e6, None, None, 10)


@pytest.mark.parametrize(
    "block",
    [
        OpenDifferential(),
        Transmission(gear=1),
        TwoMassDriveline(engine_torque=1),
        Tire(normal_load=1, inertia=1),
    ],
    ids=lambda block: type(block).__name__,
)
def test_every_reference_signal_is_an_output(block):
    joints = [["part.hub", "ground"] if port == "hub" else [f"part.{port}"] for port in block.ports]
    model = Network({"part": block}, joints)
    outputs = reference_outputs(block, "part")
    assert set(jax.eval_shape(lambda: simulate(model, Inputs([0, 1]), outputs).outputs)) == set(outputs)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (OpenDifferential, {"NDiff": 3}, "Ndiff"),
        (OpenDifferential, {"Jd": -1}, "must be positive.*driveshaft_inertia is Jd"),
        (OpenDifferential, {"Jd": "heavy"}, "Jd must be a number"),
        (OpenDifferential, {"Jd": [1, 2]}, "Jd must be one number"),
        (OpenDifferential, {"eta_tbl": np.ones((7, 11, 2))}, "Give both"),
        (
            Transmission,
            {"Efficiency factors": "Gear, input torque, input speed, and temperature"},
            "Give both",
        ),
        (Transmission, {"omega_o": 1, "omegaout_o": 2}, "Give one"),
        (Transmission, {"G_o": 1.5}, "initial_gear must be one of"),
        (Tire, {"friction_model": "Magic"}, "Fixed kinetic"),
        (blocks.Shaft, {}, "has no reference"),
    ],
)
def test_bad_values_are_refused_in_the_references_names(kind, values, message):
    with pytest.raises(InputError, match=message):
        from_reference(kind, values)
