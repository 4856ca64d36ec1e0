import jax
import numpy as np
import pytest

from jaxdrive import InputError, Inputs, Network, Run, blocks, energy_account, linearize, plot, simulate
from tests import launch_car
from tests.fitting import rotor

NAME = "<a href='x'>rotor"
MODEL = Network({NAME: blocks.Inertia(2.0, 4.0, initial_speed=3.0)}, [[f"{NAME}.shaft"]])
RUN = Inputs(np.linspace(0, 1, 11))


def test_a_result_has_a_panel_for_each_unit_and_names_stay_text():
    result = simulate(MODEL, RUN)
    figure = plot(result)
    assert [axis.title.text for axis in figure.select_yaxes()] == ["rad/s", "rad"]
    np.testing.assert_allclose(figure.data[0].y, 3 * np.exp(-2 * RUN.time), rtol=1e-6)
    assert figure.data[0].name == "&lt;a href='x'&gt;rotor.shaft.speed"
    assert len(result.plot(f"{NAME}.angle").data) == 1
    with pytest.raises(InputError, match="Unknown output"):
        result.plot("speed")
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), result)
    assert np.isnan(batch.plot().data[0].y).nonzero()[0].tolist() == [11]


def test_a_diagram_follows_the_drivetrain_and_gives_each_block_its_own_place():
    car = launch_car.car()
    parts = {name: car.blocks[name] for name in car.topology.names} | {NAME: blocks.Signal(1.0)}
    figure = Network(parts, car.topology.joints, {"engine.torque": f"{NAME}.value"}).plot()
    places = {box.text[3:].partition("</b>")[0]: (box.x, box.y) for box in figure.layout.annotations}
    assert len(set(places.values())) == len(parts)
    chain = ["engine", "gearbox", "shaft", "diff", "left", "body"]
    assert [places[name][0] for name in chain] == list(range(6))
    assert not any("<a" in str(part) for part in (*figure.data, *figure.layout.annotations))


def test_a_linear_model_and_an_energy_account_draw_their_numbers():
    gain, phase = linearize(MODEL, inputs=f"{NAME}.damping").plot([2.0]).data
    assert (gain.y[0], phase.y[0]) == pytest.approx((1.5 / np.sqrt(8), 135))
    curves = energy_account(MODEL, RUN).plot().data
    assert [curve.y[-1] for curve in curves] == pytest.approx([-9 * (1 - np.exp(-4))] * 2)


def test_a_fit_draws_the_chosen_run():
    held_out = rotor.log(seed=1)
    result = rotor.fitted(validation=Run(log=held_out, name="other"))
    measured, simulated = result.plot("other").data
    np.testing.assert_allclose(measured.y, held_out["speed"])
    np.testing.assert_allclose(simulated.y, rotor.speed(held_out["time"]), atol=5 * rotor.NOISE)
    np.testing.assert_allclose(result.plot().data[0].y, rotor.log()["speed"])
    with pytest.raises(InputError, match="Unknown simulated run"):
        result.plot("missing")
