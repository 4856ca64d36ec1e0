"""Missing terms on benches simulated without jaxdrive. benchmarks/missing_terms.py has the rates."""

import numpy as np
import pytest
from scipy.signal import lfilter, lsim

from jaxdrive import Network, blocks, fit, load_study
from jaxdrive.fitting.diagnostics.missing_terms.regression import ProjectedGram
from jaxdrive.fitting.diagnostics.missing_terms.screening import compute_excess_power
from tests.benches import MISSING_TERMS, write_bench

TARGETS = {
    "dry_friction": "mass2.shaft",
    "backlash": "shaft1",
    "delay": "drive.torque",
    "lag": "load_speed",
    "nonlinear_stiffness": "shaft1",
    "ripple": "mass1.shaft",
    "quadratic_drag": "mass2.shaft",
    "offset": "drive.torque",
}


def list_terms(result):
    return [finding for finding in result.findings if finding.kind == "missing_term"]


def list_wrong_estimates(result, truth):
    estimates = result.parameters
    return [x for x in truth if not abs(estimates[x].value - truth[x]) < 4 * estimates[x].stderr]


@pytest.mark.parametrize("term", MISSING_TERMS)
def test_term_is_named_first_and_its_study_lines_remove_the_bias(tmp_path, term):
    truth = write_bench(7, tmp_path, [term], guessed=True)
    result = load_study(tmp_path).fit()
    best = list_terms(result)[0]
    assert (best.term, best.target) == (term, TARGETS[term])
    for name in list_wrong_estimates(result, truth):
        assert term in result.parameters[name].biased_by
    for name, value in truth.items():
        assert best.details["refitted_values"][name] == pytest.approx(value, rel=0.05)
    with open(tmp_path / "study.toml", "a") as file:
        file.write(best.details["study_lines"])
    assert set(load_study(tmp_path).free) == set(best.details["refitted_values"])


@pytest.mark.parametrize("conditions", [[], ["jitter"], ["input_noise"]])
def test_correct_model_has_no_missing_term(tmp_path, conditions):
    write_bench(7, tmp_path, conditions, guessed=True)
    result = load_study(tmp_path).fit()
    assert list_terms(result) == []
    assert not any(estimate.biased_by for estimate in result.parameters.values())


@pytest.mark.parametrize("seed", [40002, 40018])
def test_correlated_rounding_errors_count_as_noise(tmp_path, seed):
    truth = write_bench(seed, tmp_path, ["quantised"], mass_count=3)
    result = load_study(tmp_path).fit()
    assert result.verdict == "good" and not list_wrong_estimates(result, truth)


def test_coarse_sensor_does_not_hide_a_term(tmp_path):
    write_bench(7, tmp_path, ["quantised", "dry_friction"], guessed=True)
    assert list_terms(load_study(tmp_path).fit())[0].term == "dry_friction"


def test_weak_term_is_found_in_open_loop(tmp_path):
    write_bench(40002, tmp_path, ["nonlinear_stiffness"], mass_count=3)
    result = load_study(tmp_path).fit()
    assert max(sensor["ratio"] for sensor in result.sensors.values()) < 1.05
    assert list_terms(result)[0].term == "nonlinear_stiffness"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "term", "mass_count", "sensor_count"),
    [
        (40039, "nonlinear_stiffness", 3, 1),
        (40005, "backlash", 2, 1),
        (40178, "backlash", 3, 2),
        (51007, "backlash", 3, 1),
        (61020, "ripple", 2, 2),
    ],
)
def test_selection_recovers_a_shaft_within_its_errors(tmp_path, seed, term, mass_count, sensor_count):
    truth = write_bench(seed, tmp_path, [term], mass_count, sensor_count)
    result = load_study(tmp_path).fit(select_terms=True)
    assert [selected["term"] for selected in result.selected_terms] == [term]
    assert result.verdict == "good" and not list_wrong_estimates(result, truth)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "mass_count", "sensor_count"), [(51015, 3, 1), (51028, 2, 2)])
def test_offset_is_not_mistaken_for_a_mode_or_a_unit(tmp_path, seed, mass_count, sensor_count):
    truth = write_bench(seed, tmp_path, ["offset"], mass_count, sensor_count)
    result = load_study(tmp_path).fit()
    best = list_terms(result)[0]
    assert result.verdict == "doubtful" and (best.term, best.target) == ("offset", "drive.torque")
    refitted = best.details["refitted_values"]
    assert all(refitted[x] == pytest.approx(truth[x], rel=0.05) for x in truth if "damping" not in x)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "fault"), [(42003, "sign"), (42075, "unit")])
def test_fault_that_a_wrong_minimum_partly_follows_is_named(tmp_path, seed, fault):
    write_bench(seed, tmp_path, [fault], mass_count=3)
    findings = load_study(tmp_path).fit().findings
    assert [(x.fault, x.channel) for x in findings if x.kind == "data_fault"] == [(fault, "load_speed")]


@pytest.mark.slow
def test_lag_is_refitted_with_the_damping_that_it_had_collapsed(tmp_path):
    truth = write_bench(61018, tmp_path, ["lag"], mass_count=3)
    best = list_terms(load_study(tmp_path).fit())[0]
    assert best.term == "lag"
    assert best.details["refitted_values"]["shaft2.damping"] == pytest.approx(
        truth["shaft2.damping"], rel=0.3
    )


def simulate_rotor_log(numerator, denominator):
    """Return a log of the transfer function from torque to speed."""
    rng, time = np.random.default_rng(3), np.arange(2000) * 0.01
    torque = np.sin(np.outer(time, np.geomspace(0.5, 60, 30)) + rng.uniform(0, 7, 30)).sum(axis=1)
    speed = lsim((numerator, denominator), torque, time)[1] + 0.01 * rng.standard_normal(len(time))
    return {"time [s]": time, "torque [N*m]": torque, "speed [rad/s]": speed}


def fit_rotor(rotor, log):
    model = Network({"drive": blocks.TorqueSource(), "rotor": rotor}, [["drive.shaft", "rotor.shaft"]])
    return fit(model, log, {"drive.torque": "torque"}, {"rotor.shaft.speed": "speed"}, ["rotor.inertia"])


def test_elastic_mode_is_found_with_its_inertia_and_frequency():
    coupling = np.array([2 * 0.05 * 25, 25**2])  # Of an inertia of 0.1 on one of 0.5.
    body = np.append(1, coupling)
    log = simulate_rotor_log(body, np.polymul([1, 0], np.polyadd(0.5 * body, 0.1 * coupling)))
    best = list_terms(fit_rotor(blocks.Inertia(0.4), log))[0]
    assert (best.term, best.details["unit"], best.parameters) == ("elastic_mode", "kg*m^2", ["rotor.inertia"])
    assert best.details["size"] == pytest.approx(0.1, rel=0.02)
    frequency = best.details["refitted_values"]["rotor_elastic_mode.natural_frequency"]
    assert frequency == pytest.approx(25, rel=0.01)


class TetheredRotor(blocks.Inertia):
    tether: blocks.Scalar = blocks.parameter("N*m/rad", default=0.0)

    def dynamics(self, now):
        return blocks.Dynamics({"shaft": -self.tether * now.state("angle")}, {"angle": now.speed("shaft")})

    def list_candidate_terms(self):
        return [*super().list_candidate_terms(), blocks.CandidateTerm("cable_stiffness", "tether")]


def test_user_block_declares_its_own_term():
    best = list_terms(fit_rotor(TetheredRotor(0.4), simulate_rotor_log([1, 0], [0.5, 0, 0.03])))[0]
    assert (best.term, best.target) == ("cable_stiffness", "rotor")
    assert best.details["size"] == pytest.approx(0.03, rel=0.02)


def test_regression_equals_two_least_squares_fits():
    rows = np.random.default_rng(0).standard_normal((5, 200)) * np.c_[[1e-6, 1, 1e5, 1e-20, 1]]
    rows[-1] += 3e-5 * rows[2]
    regression = ProjectedGram(rows @ rows.T, np.arange(2), 200).regress_columns(np.array([2, 3]))
    norms = np.linalg.norm(rows, axis=1)
    (_, restricted), (steps, full) = (
        np.linalg.lstsq(rows[:count].T / norms[:count], -rows[-1])[:2] for count in (2, 4)
    )
    np.testing.assert_allclose(regression.coefficients, steps[2:] / norms[2:4])
    assert regression.statistic == pytest.approx(200 * np.log(restricted[0] / full[0]))


def test_screening_passes_white_noise_and_measures_a_weak_resonance():
    rng = np.random.default_rng(0)
    assert sum(compute_excess_power(rng.standard_normal(3000)) > 0 for _ in range(200)) <= 2
    resonance = lfilter([1], [1, -2 * 0.99 * np.cos(0.3), 0.99**2], rng.standard_normal(3000))
    resonance *= np.sqrt(200) / np.linalg.norm(resonance)
    assert compute_excess_power(rng.standard_normal(3000) + resonance) == pytest.approx(200, rel=0.5)
