import numpy as np
import pytest

from jaxdrive.errors import InputError
from jaxdrive.logs import Channel, read_log

NAN = np.nan


def speed(unit):
    return Channel("speed", np.array([0.0, 1]), np.array([30.0, 60]), unit, source="run.csv")


def test_nothing_is_invented_outside_the_samples_or_in_a_gap():
    time = np.array([1.0, 2, 3, 20, 21])
    channel, times = Channel("x", time, 10 * time), [0.9, 1, 1.5, 3, 3.1, 19.9, 20, 21, 21.1]
    np.testing.assert_array_equal(channel.sample(times), [NAN, 10, 15, 30, NAN, NAN, 200, 210, NAN])
    np.testing.assert_array_equal(
        channel.sample(times, held=True), [NAN, 10, 10, 30, NAN, NAN, 200, 210, NAN]
    )


def test_rounding_of_the_grid_does_not_delay_a_held_value():
    time = np.round(np.arange(3001) * 0.01, 2)
    grid = np.cumsum(np.full(3001, 0.01)) - 0.01
    assert (grid < time).any()
    np.testing.assert_array_equal(
        Channel("gear", time, np.arange(3001.0), held=True).sample(grid), np.arange(3001)
    )


@pytest.mark.parametrize(("own", "stated"), [("rpm", None), ("", "rpm"), ("tours", "rpm"), ("RPM", "1/min")])
def test_the_unit_comes_from_the_file_or_the_study(own, stated):
    converted = speed(own).to("rad/s", stated)
    np.testing.assert_allclose(converted.values, [np.pi, 2 * np.pi])
    assert converted.unit == "rad/s"


def test_no_unit_anywhere_means_si_unless_the_name_has_one():
    log = read_log({"t": [0, 1], "speed": [30, 60], "engine_rpm": [30, 60]})
    np.testing.assert_array_equal(log["speed"].to("rad/s").values, [30, 60])
    np.testing.assert_allclose(log["engine_rpm"].to("rad/s").values, [np.pi, 2 * np.pi])


@pytest.mark.parametrize(
    ("own", "stated", "message"),
    [
        ("km/h", None, "cannot be converted"),
        ("rpm", "rad/s", "declared"),
        ("tours", None, "not a known unit"),
    ],
)
def test_a_wrong_unit_is_named(own, stated, message):
    with pytest.raises(InputError, match=f"run.csv, channel 'speed'.*{message}"):
        speed(own).to("rad/s", stated)
