import dataclasses
import json

import jax
import numpy as np
import optax
import pytest
from scipy.optimize import curve_fit

from jaxdrive import FitOptions, Free, InputError, Run, Sensor, Settings, blocks, read_log
from jaxdrive.fitting.optimization.continuation import Continuation
from jaxdrive.logs import Channel, Log
from tests.fitting import rotor


def near(estimate, truth, errors=4):
    return np.all(abs(estimate.value - truth) < errors * estimate.stderr)


def test_values_and_errors_equal_those_of_scipy_on_the_closed_form():
    def closed_form(time, inertia, damping, first):
        def forced(time):
            waves = 3 * np.exp(1.3j * time) / (damping + 1.3j * inertia)
            return 2 / damping + (waves + 2 * np.exp(1j * (4.1 * time + 1)) / (damping + 4.1j * inertia)).imag

        return forced(time) + (first - forced(0.0)) * np.exp(-damping / inertia * time)

    log, result = rotor.log(), rotor.fitted()
    values, covariance = curve_fit(closed_form, log["time"], log["speed"], [0.5, 0.2, 5])
    errors = np.sqrt(np.diag(covariance))[:2]
    assert result.verdict == "good"
    assert np.all(abs(np.array(list(result.values.values())) - values[:2]) < 0.3 * errors)
    assert [it.stderr for it in result.parameters.values()] == pytest.approx(errors, rel=0.1)
    assert result.model.get("rotor.inertia") == result.values["rotor.inertia"]


def test_a_fit_is_in_float64_whatever_the_caller_uses():
    with jax.enable_x64(False):
        narrow = rotor.fitted()
        assert not jax.config.jax_enable_x64
    assert narrow.values == pytest.approx(rotor.fitted().values, rel=1e-12)


def test_a_sensor_on_its_own_clock_with_delay_gain_and_offset():
    random = np.random.default_rng(1)
    time, ticks = np.arange(1000) / 100, np.cumsum(random.uniform(0.02, 0.04, 320))
    reading = 1.1 * rotor.speed(ticks - 0.037) + 0.4 + rotor.NOISE * random.standard_normal(len(ticks))
    log = Log([Channel("torque", time, rotor.torque(time)), Channel("speed", ticks, reading)])
    free = {"rotor.damping": 0.1, "speed.delay": 0, "speed.gain": 1, "speed.offset": 0}
    measured = {"speed": Sensor(output="rotor.shaft.speed")}
    result = rotor.fitted(log, free, model=rotor.model().replace({"rotor.inertia": 0.5}), measured=measured)
    for name, truth in zip(free, (0.2, 0.037, 1.1, 0.4), strict=True):
        assert near(result.parameters[name], truth), name
    assert result.parameters["speed.delay"].stderr < 1e-3

    # The derivatives that the search uses, against reverse mode and differences, also under correction.
    objective, point = result.objective, result.point + 0.01
    stage = dataclasses.replace(result.stage, gains=np.array([0.1]))
    gradient = objective.compute_quadratic(point, objective.evaluate(point, stage), stage).gradient
    cost = jax.jit(jax.value_and_grad(objective.pure_cost(stage)))
    differences = [
        (cost(point + step)[0] - cost(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(point))
    ]
    assert gradient == pytest.approx(np.array(cost(point)[1]), rel=1e-8)
    assert gradient == pytest.approx(np.array(differences), rel=1e-5)


def test_an_input_that_acts_late():
    result = rotor.fitted(rotor.log(late=0.033), [*rotor.FREE, "drive.torque.delay"])
    assert near(result.parameters["drive.torque.delay"], 0.033)
    assert result.parameters["drive.torque.delay"].stderr < 1e-3


def test_a_fleet_shares_some_parameters_and_not_others():
    inertias = np.linspace(0.3, 0.9, 12)
    logs = [rotor.log(seed, inertia=inertia) for seed, inertia in enumerate(inertias)]
    free = {"rotor.inertia": Free(start=[1] * len(logs), per_run=True, prior=5), "rotor.damping": None}
    result = rotor.fitted(logs, free, validation=rotor.log(99, inertia=0.7))
    assert near(result.parameters["rotor.inertia"], inertias)
    assert near(result.parameters["rotor.damping"], rotor.DAMPING)
    assert result.parameters["rotor.damping"].stderr < rotor.fitted().parameters["rotor.damping"].stderr / 2
    score = result.validation["rotor.shaft.speed"]
    assert score.refitted == ["rotor.inertia"] and not score.in_sample and score.rmse < 2 * rotor.NOISE


def test_masked_samples_do_not_count_and_windows_start_afresh():
    log = rotor.log()
    log["braking"] = 1.0 * ((log["time"] > 4) & (log["time"] < 6))
    log["speed"][log["braking"] > 0] = 0
    result = rotor.fitted(Run(log=log, mask="braking < 0.5", horizon="2 s"))
    assert len(result.objective.problem.dataset.segments) == 4
    assert result.verdict == "good" and near(result.parameters["rotor.inertia"], rotor.INERTIA)


def test_a_filter_acts_alike_on_measurement_and_simulation():
    log = rotor.log()
    log["speed"] += 0.5 * np.sin(2 * np.pi * 31 * log["time"])
    result = rotor.fitted(log, measured={"rotor.shaft.speed": Sensor(channel="speed", lowpass=4)})
    assert result.values["rotor.inertia"] == pytest.approx(rotor.INERTIA, rel=0.005)
    assert result.validation["rotor.shaft.speed"].rmse < rotor.NOISE


def test_a_prior_and_the_logs_are_weighed_by_their_precisions():
    alone = rotor.fitted().parameters["rotor.inertia"]
    prior = Free(prior=alone.stderr, prior_mean=alone.value + 6 * alone.stderr)
    both = rotor.fitted(free={"rotor.inertia": prior, "rotor.damping": None}).parameters["rotor.inertia"]
    assert (both.value - alone.value) / alone.stderr == pytest.approx(3, abs=0.5)


def test_the_profile_of_a_well_determined_parameter_gives_its_interval():
    result = rotor.fitted(options=FitOptions(profile=["rotor.inertia"]))
    estimate = result.parameters["rotor.inertia"]
    assert result.profiles["rotor.inertia"]["interval"] == pytest.approx(
        estimate.interval, abs=0.2 * estimate.stderr
    )


def test_cross_validation_exposes_the_run_that_differs():
    runs = [Run(log=rotor.log(seed, inertia=0.6 if seed == 2 else 0.5), name=str(seed)) for seed in range(3)]
    left_out = rotor.fitted(runs, options=FitOptions(cross_validate=True)).cross_validation
    assert left_out["2"]["values"]["rotor.inertia"] == pytest.approx(0.5, rel=0.003)
    assert max(left_out, key=lambda name: left_out[name]["validation"]["rotor.shaft.speed"].rmse) == "2"


def test_any_optax_optimiser_can_drive_the_search_and_a_useless_one_fails():
    assert near(rotor.fitted(options=FitOptions(optimizer=optax.adam(0.1))).parameters["rotor.inertia"], 0.5)
    assert not rotor.fitted(options=FitOptions(optimizer=optax.sgd(1e-9), restarts=0)).converged


def test_two_inertias_on_one_rigid_shaft_are_known_only_as_a_sum():
    result = rotor.fitted(free=[*rotor.FREE, "extra.inertia"], model=rotor.model(extra=blocks.Inertia(0.3)))
    (known,), saved = result.combinations, result.to_dict()["parameters"]
    assert known.kind == "sum" and abs(known.value - rotor.INERTIA) < 4 * known.stderr < 0.005
    assert saved["rotor.inertia"]["stderr"] is saved["extra.inertia"]["stderr"] is None
    assert saved["rotor.damping"]["stderr"] > 0
    assert "only their sum is known" in str(result)


def test_a_value_held_by_its_bound_is_doubtful():
    result = rotor.fitted(free={"rotor.inertia": Free(lower=0.6), "rotor.damping": None})
    assert result.values["rotor.inertia"] == pytest.approx(0.6)
    assert result.verdict == "doubtful" and "bound" in {it.kind for it in result.findings}


def test_a_bound_within_the_noise_is_only_a_note():
    estimate = rotor.fitted().parameters["rotor.inertia"]
    lower = float(estimate.value + estimate.stderr)
    result = rotor.fitted(free={"rotor.inertia": Free(start=2 * lower, lower=lower), "rotor.damping": None})
    assert [finding.severity for finding in result.findings if finding.kind == "bound"] == ["note"]
    assert result.verdict == "good"


def test_a_search_that_runs_out_of_steps_has_failed():
    result = rotor.fitted(free={"rotor.inertia": 500, "rotor.damping": 50}, options=FitOptions(iterations=1))
    assert not result.converged and str(result).startswith("FAILED")


def test_a_diverging_model_fails_with_a_result_that_can_be_saved():
    log = rotor.log()
    result = rotor.fitted(log | {"torque": 1e300 * log["torque"]})
    saved = json.loads(result.to_json())
    assert saved["converged"] is False and saved["parameters"]["rotor.inertia"]["stderr"] is None


def test_an_interrupted_fit_resumes_from_its_best_point(tmp_path, monkeypatch):
    checkpoint, whole = tmp_path / "checkpoint.json", rotor.fitted()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Continuation, "run_final_stage", interrupt)
        rotor.fitted(checkpoint=checkpoint)
    kept = checkpoint.read_text()
    assert json.loads(kept)["parameters"]["rotor.inertia"] == pytest.approx(0.5, rel=0.02)
    resumed = rotor.fitted(checkpoint=checkpoint)
    assert resumed.search["resumed"] and resumed.search["evaluations"] < whole.search["evaluations"]
    assert resumed.values == pytest.approx(whole.values, rel=1e-3) and not checkpoint.exists()
    checkpoint.write_text(kept)
    assert not rotor.fitted(rotor.log(seed=5), checkpoint=checkpoint).search["resumed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"free": ["rotor.inertai"]}, "Did you mean 'rotor.inertia'"),
        ({"free": {"rotor.inertia": -1}}, "rotor.inertia.*between its bounds"),
        ({"free": {"rotor.inertia": "3 kg"}}, "rotor.inertia.*kg"),
        ({"free": {"rotor.inertia": {"start": 1}}}, "is not a number"),
        ({"free": ["drive.torque"]}, "driven by an input"),
        ({"free": {"a": Free(targets=["rotor.inertia"]), "rotor.inertia": 1}}, "set twice"),
        ({"measured": {"rotor.shaft.speed": "sped"}}, "Did you mean 'speed'"),
        ({"measured": {"rotor.speed": "speed"}}, "Unknown output"),
        ({"inputs": {}}, "'drive.torque' has no value"),
        ({"runs": Run(log=rotor.log(), window=(20, 30))}, "no interval"),
        ({"runs": Run(log=rotor.log(), period=1e-9)}, "the limit is"),
        ({"free": {"rotor.inertia": 1e-5}, "settings": Settings(step=0.01, method="rk4")}, "unstable"),
        ({"options": FitOptions(profile=["nothing"])}, "parameter to profile"),
    ],
)
def test_bad_input_is_refused_before_the_search(change, message):
    with pytest.raises(InputError, match=message):
        rotor.fitted(**change)


def test_a_channel_in_the_wrong_unit_is_refused():
    log = rotor.log()
    with pytest.raises(InputError, match="km/h"):
        rotor.fitted(read_log({"time": log["time"], "torque": log["torque"], "speed [km/h]": log["speed"]}))
