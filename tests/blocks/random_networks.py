"""Seeded random networks: rotors joined by random couplings, with random things attached."""

import numpy as np

from jaxdrive import Inputs, Network, blocks

TIME = np.linspace(0, 1.5, 301)


def losses(rng):
    return {"efficiency": rng.uniform(0.5, 0.98), "forward_drag": 0.2, "backward_drag": 0.3}


def signed(rng):
    return rng.choice([-1, 1]) * rng.uniform(0.5, 3)


def gearbox(rng):
    return blocks.AutomatedManualTransmission(
        control="external",
        gears=(-1, 0, 1, 2),
        ratios=(-3, 1, 2.5, 1.2),
        input_inertia=0.1,
        output_inertia=rng.uniform(0.1, 0.3, 4),
        output_damping=0.01,
        efficiency=0.85,
        clamp_force=300,
        synchronisation_time=0.05,
        initial_gear=-1,
        synchroniser_initially_locked=True,
    )


# A coupling's first port joins a rotor that exists; each of its others gets a new one.
COUPLINGS = {
    "gear": lambda rng: blocks.Gear(signed(rng), **losses(rng)),
    "planetary": lambda rng: blocks.PlanetarySet(rng.uniform(1.5, 4), **losses(rng)),
    "housing": lambda rng: blocks.FreeHousingGear(-rng.uniform(0.5, 3), rng.uniform(0.6, 0.95)),
    "clutch": lambda rng: blocks.Clutch(rng.uniform(3, 10), 12),
    "freewheel": lambda rng: blocks.Freewheel(0.5, 1),
    "shaft": lambda rng: blocks.Shaft(rng.uniform(50, 400), 0.5),
    "backlash": lambda rng: blocks.Backlash(rng.uniform(50, 400), 0.5, play=0.05),
    "nonlinear": lambda rng: blocks.NonlinearShaft([50, 300], [0.2, 1], twist_breakpoints=[0.01, 0.1]),
    "differential": lambda rng: blocks.OpenDifferential(ratio=2, efficiency=rng.uniform(0.7, 0.98)),
    "limited_slip": lambda rng: blocks.LimitedSlipDifferential(
        ratio=2, efficiency=0.9, preload=2, viscous_coupling=0.1, breakaway_ratio=1.2
    ),
    "gearbox": gearbox,
    "tire": lambda rng: blocks.Tire(normal_load=rng.uniform(20, 60)),
    "wheel": lambda rng: blocks.RollingWheel(inertia=0.1),
}
ATTACHMENTS = {
    "torque": lambda rng: blocks.TorqueSource(),
    "brake": lambda rng: blocks.Brake(rng.uniform(3, 10), 12),
    "bearing": lambda rng: blocks.BearingFriction(1, 0.05, 2, 0.5),
    "fan": lambda rng: blocks.TorqueLoad(1, 0.1, 0.01, threshold=1),
    "engine": lambda rng: blocks.MappedEngine(torque_scale=0.2),
    "motor": lambda rng: blocks.ElectricMotor(10, 100, copper_loss=0.1),
}
# The range of each input, by the name of its field.
RANGES = {
    "torque": (-15, 15),
    "torque_request": (-15, 15),
    "speed": (-20, 20),
    "grade": (-0.3, 0.3),
    "command": (-0.5, 1.5),
    "clutch_command": (-1, 1.5),
    "throttle": (0, 1),
    "gear": (-1, 2),
}


def random_network(rng, couplings, attachments, speed_source=False):
    """A tree of the named parts. A speed source drives its root through a clutch."""
    parts = {"drive": blocks.TorqueSource(), "rotor0": blocks.Inertia(rng.uniform(0.1, 1), 0.01)}
    joints, rotors = [("drive.shaft", "rotor0.shaft")], ["rotor0.shaft"]
    if speed_source:
        parts |= {"dynamometer": blocks.SpeedSource(), "coupling": blocks.Clutch(8, 10)}
        joints += [("dynamometer.shaft", "coupling.input"), ("coupling.output", "rotor0.shaft")]
    for kind in couplings:
        name = f"{kind}{len(parts)}"
        parts[name] = COUPLINGS[kind](rng)
        first, *others = parts[name].ports
        joints.append((rotors[rng.integers(len(rotors))], f"{name}.{first}"))
        for port in others:
            if parts[name].ports[port] == blocks.ROTATION:
                parts[f"{name}_{port}"] = blocks.Inertia(rng.uniform(0.1, 1), 0.01)
                rotors.append(end := f"{name}_{port}.shaft")
            else:
                parts[f"{name}_{port}"], end = blocks.VehicleBody(rng.uniform(2, 8)), f"{name}_{port}.hub"
            joints.append((f"{name}.{port}", end))
    for kind in attachments:
        name = f"{kind}{len(parts)}"
        parts[name] = ATTACHMENTS[kind](rng)
        joints.append((rotors[rng.integers(len(rotors))], f"{name}.shaft"))
    return Network(parts, joints)


def random_inputs(rng, model):
    """Ramps between random levels. The sources rest at first, and again at the end, where it all coasts."""
    knots, values = np.linspace(0, TIME[-1], 11), {}
    for name in model.signals:
        if (field := name.partition(".")[2]) in RANGES:
            levels = rng.uniform(*RANGES[field], knots.size)
            if field in ("torque", "torque_request", "speed"):
                levels[[0, 1, -3, -2, -1]] = 0
            values[name] = np.interp(TIME, knots, levels)
            if field == "gear":
                values[name] = values[name].round()
    return Inputs(TIME, values)
