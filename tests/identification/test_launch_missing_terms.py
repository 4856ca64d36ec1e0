"""A late sensor and a torque offset in the launch rig's logs."""

import numpy as np
import pytest

from jaxdrive import fit, read_log
from tests.rigs import study, truth, used_allowance


def delay_wheel_speed(columns):
    speeds = columns["left_wheel_speed [rad/s]"]
    columns["left_wheel_speed [rad/s]"] = np.append(np.full(3, speeds[0]), speeds[:-3])


def raise_torque(columns, offset=3):
    columns["engine_torque [N*m]"] = columns["engine_torque [N*m]"] + offset


def corrupt_run(run, corrupt):
    header = run.log.read_text().partition("\n")[0].split(",")
    columns = dict(zip(header, np.loadtxt(run.log, delimiter=",", skiprows=1).T, strict=True))
    corrupt(columns)
    return run.model_copy(update={"log": read_log(columns)})


@pytest.mark.parametrize(
    ("corrupt", "term", "target", "size"),
    [(delay_wheel_speed, "delay", "left_wheel_speed", 0.03), (raise_torque, "offset", "engine.torque", -3)],
)
def test_fault_is_named_with_its_size(corrupt, term, target, size):
    launch = study("launch", truth("launch"))
    run = launch.runs[0]
    runs = [corrupt_run(run, corrupt)]
    options = launch.content.fit.model_copy(update={"restarts": 0})
    result = fit(**launch.arguments | {"runs": runs}, options=options)
    best = next(finding for finding in result.findings if finding.kind == "missing_term")
    assert (best.term, best.target) == (term, target)
    assert best.details["size"] == pytest.approx(size, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("offset", [-8, 8])
def test_large_offset_is_sized_and_precedes_the_equivalent_friction(offset):
    launch = study("launch")
    runs = [corrupt_run(run, lambda columns: raise_torque(columns, offset)) for run in launch.runs]
    result = fit(**launch.arguments | {"runs": runs})
    best = next(finding for finding in result.findings if finding.kind == "missing_term")
    assert (best.term, best.target) == ("offset", "engine.torque")
    assert best.details["size"] == pytest.approx(-offset, rel=0.01)
    refitted = {name: best.details["refitted_values"][name] for name in result.values}
    assert max(used_allowance("launch", refitted).values()) < 1
