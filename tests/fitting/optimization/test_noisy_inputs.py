"""Noise in the logged torque, on benches simulated without jaxdrive."""

from dataclasses import replace

import numpy as np
import pytest

from jaxdrive import load_study
from jaxdrive.fitting.context import fitting_context
from jaxdrive.fitting.data.resampling import Measurement
from jaxdrive.fitting.objective.whitening import align_samples
from tests.benches import write_bench


@pytest.fixture(scope="module", name="result")
def fit_noisy_bench(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bench")
    write_bench(7, directory, ["input_noise"], guessed=True)
    return load_study(directory).fit()


@pytest.mark.slow
def test_standard_errors_match_the_errors_and_no_term_is_reported(tmp_path):
    scores = []
    for seed in range(16):
        truth = write_bench(seed, tmp_path, ["input_noise"], 2 + seed % 2, 1 + seed // 2 % 2)
        result = load_study(tmp_path).fit()
        assert result.verdict == "good"
        # One sensor may not see a light third mass through the noise.
        assert seed % 4 == 1 or all(np.isfinite(x.stderr) for x in result.parameters.values())
        scores += [(result.values[x] - truth[x]) / result.parameters[x].stderr for x in truth]
    assert np.nanmax(np.abs(scores)) < 4 and 0.7 < np.nanstd(scores) < 1.4


def test_innovations_are_white_and_uncorrelated_between_sensors(result):
    def compute_max_correlation(stage):
        series = result.objective.compute_residuals(result.point, stage)[0].values
        lagged = [values[lag:][:2900] for values in series for lag in range(5)]
        return abs(np.corrcoef(lagged) - np.eye(10)).max()

    with fitting_context():
        assert compute_max_correlation(result.stage) < 0.06
        assert compute_max_correlation(replace(result.stage, whitening=np.zeros((0, 0, 0)))) > 0.3


def test_traced_residuals_are_whitened_alike(result):
    with fitting_context():
        expected = result.objective.compute_residuals(result.point, result.stage)[0].values
        (traced,) = result.objective.pure_errors(result.stage)(result.point)
    for actual, values in zip(traced, expected, strict=True):
        np.testing.assert_allclose(actual, values, atol=1e-6 * values.std())


def test_whitened_jacobian_equals_finite_differences(result):
    objective, point, stage = result.objective, result.point, result.stage
    step = 1e-6 * np.eye(len(point))[0]
    with fitting_context():
        derivatives = objective.evaluate(point, stage).jacobian[0].derivatives[1][0]
        upper, lower = (objective.compute_residuals(point + x, stage)[0].values[1] for x in (step, -step))
    np.testing.assert_allclose((upper - lower) / 2e-6, derivatives, atol=1e-4 * abs(derivatives).max())


def test_open_loop_scores_are_not_whitened(result):
    trace = result.traces[0]
    assert result.in_sample["motor_speed"].rmse > 3 * np.nanstd(trace.residual)


def test_another_sensor_is_read_at_its_latest_sample():
    source, target = (
        Measurement(time, np.ones(1), slice(None), time, time)
        for time in (np.array([1.0, 2.0, 4.0]), np.array([0.5, 1.0, 3.0, 5.0]))
    )
    np.testing.assert_array_equal(align_samples(np.array([10, 20, 40]), source, target), [0, 10, 20, 40])
