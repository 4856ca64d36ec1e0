"""A run's log, read and converted into the channels that a model needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.fitting.specification import Run
from jaxdrive.logs import Channel, Log, derive, read_log, to_si
from jaxdrive.logs.dimensions import ask_for_unit
from jaxdrive.logs.units import difference_in_si, is_unit, split_quantity
from jaxdrive.network import Network
from jaxdrive.network.paths import spread_out

from .mapping import POSITION_UNITS, ChannelMapping
from .noise import estimate_resolution, estimate_sensor_noise, estimate_white_noise, has_equal_steps
from .sample_faults import Mask, SampleFault, detect_sample_faults


@dataclass(frozen=True)
class Recording:
    """A run's inputs and measurements in SI, by link name, and the model with the run's own values.

    Attributes:
        channels: A sensor's faulty samples are interpolated, and an input's are removed.
        excluded: By sensor, the samples that are never compared. A sensor without an entry has none.
        faults: By link, the sample times of the log and the faults among them.
        log_units: By link, the unit that the log or the user gives for it.
        resolution: By sensor, the step to which its samples are rounded.
    """

    name: str
    run: Run
    log: Log
    model: Network
    calibration: dict[str, float]
    channels: dict[str, Channel]
    noise: dict[str, float]
    excluded: dict[str, Mask] = field(default_factory=dict)
    faults: dict[str, tuple[np.ndarray, list[SampleFault]]] = field(default_factory=dict)
    log_units: dict[str, str] = field(default_factory=dict)
    resolution: dict[str, float] = field(default_factory=dict)

    def evaluate_mask(self, expression: str | None, times: np.ndarray) -> np.ndarray:
        """Where the expression is known and true."""
        if expression is None:
            return np.ones(len(times), bool)
        return np.nan_to_num(derive(self.log, expression).sample(times, held=True)) != 0

    def compute_usage_mask(self, times: np.ndarray, sensor_mask: str | None) -> np.ndarray:
        """Return which of `times` lie in the run's window, and satisfy its mask and `sensor_mask`."""
        is_used = self.evaluate_mask(self.run.mask, times) & self.evaluate_mask(sensor_mask, times)
        if self.run.window:
            first, last = (to_si(end, "s") for end in self.run.window)
            is_used &= (first <= times) & (times <= last)
        return is_used

    @property
    def sources(self) -> dict[str, str]:
        return self.log.sources

    def has_log_of(self, other: "Recording") -> bool:
        return self.run.log is other.run.log or self.sources == other.sources != {}


def as_run(run: Any) -> Run:
    return run if isinstance(run, Run) else Run(log=run)


def read_recording(model: Network, mapping: ChannelMapping, run: Run, fallback_name: str) -> Recording:
    """Read one run."""
    log = run.log if isinstance(run.log, Log) else read_log(run.log, run.options)
    for name, expression in run.channels.items():
        log = log.with_channel(replace(_get_channel(log, expression), name=name))
    (channels, log_units), noise, excluded, faults = _convert_channels(log, mapping), {}, {}, {}
    resolution = {}
    for name, link in mapping.links.items():
        unit, channel = mapping.units[name], channels[name]
        if len(channel.time) < 4:
            raise channel.make_error("it has fewer than four samples.")
        is_input, valid_time, valid_values = name in mapping.inputs, channel.time, channel.values
        is_checked = link.detect_faults and not channel.is_discrete
        if is_checked and (
            channel_faults := detect_sample_faults(
                channel.values, channel.period, is_input, unit in POSITION_UNITS
            )
        ):
            faults[name], is_faulty = (
                (channel.time, channel_faults),
                np.any([fault.mask for fault in channel_faults], axis=0),
            )
            valid_time, valid_values = channel.time[~is_faulty], channel.values[~is_faulty]
            if is_input:
                channels[name] = replace(channel, time=valid_time, values=valid_values)
            else:
                channels[name] = replace(channel, values=np.interp(channel.time, valid_time, valid_values))
                excluded[name] = is_faulty
        if not is_input:
            resolution[name] = (
                0.0 if has_equal_steps(valid_time, valid_values) else estimate_resolution(valid_values)
            )
        if link.noise is not None:
            noise[name] = difference_in_si(link.noise, unit)
        elif is_input:
            noise[name] = estimate_white_noise(valid_values)
        else:
            noise[name] = estimate_sensor_noise(valid_values, valid_time)
        if noise[name] < 0 or (noise[name] == 0 and name in mapping.sensors):
            raise InputError(f"The noise of {name!r} must be positive.")
    units = mapping.calibration_units
    calibration = mapping.calibration | {
        path: difference_in_si(value, units[path]) for path, value in run.values.items() if path in units
    }
    run_values = values_in_si(model, {path: value for path, value in run.values.items() if path not in units})
    name = run.name or (Path(run.log).stem if isinstance(run.log, str | Path) else fallback_name)
    run_model = model.replace(run_values) if run_values else model
    return Recording(
        name, run, log, run_model, calibration, channels, noise, excluded, faults, log_units, resolution
    )


def _convert_channels(log: Log, mapping: ChannelMapping) -> tuple[dict[str, Channel], dict[str, str]]:
    """Return the channel of each link in SI, in the order of the links, and its unit before conversion."""
    channels, constants, log_units = {}, {}, {}
    for name, link in mapping.links.items():
        text, unit = link.channel or name, mapping.units[name]
        quantity = None if log.find_matches(text) else split_quantity(text)
        if quantity and (not quantity[1] or (quantity[1][0] not in "-*/" and is_unit(quantity[1]))):
            constants[name] = to_si(f"{quantity[0]} {quantity[1] or link.unit or ''}", unit)
            continue
        channel = _get_channel(log, text)
        if log.is_legacy:
            if not link.unit and (missing := channel.find_missing_unit(unit)):
                log.report_unit_fault(ask_for_unit(missing), text)
            channel = replace(channel, assume_si=True)
        channels[name], log_units[name] = channel.to(unit, link.unit), link.unit or channel.unit
    for name, value in constants.items():
        # A constant spans the whole log, and does not make the simulation's grid finer.
        fastest = min(channels.values() or log.values(), key=lambda channel: channel.period or np.inf)
        ends = np.array([channel.time[[0, -1]] for channel in log.values()])
        time = np.union1d(fastest.time, [ends.min(), ends.max()])
        channels[name] = Channel(name, time, np.full(len(time), value), mapping.units[name], bridged=np.inf)
    return {name: channels[name] for name in mapping.links}, log_units


def _get_channel(log: Log, text: str) -> Channel:
    """A channel by its name, however odd that is, or else an expression."""
    is_name = log.find_matches(text) or not any(symbol in text for symbol in "()+-*/<>=!%")
    return log[text] if is_name else derive(log, text)


def read_runs(model: Network, mapping: ChannelMapping, runs: Any, role: str) -> list[Recording]:
    """Recordings with distinct names. One log may stand for a list of one."""
    recordings, names = [], set()
    for number, run in enumerate(runs if isinstance(runs, list | tuple) else [runs], start=1):
        recording = read_recording(model, mapping, as_run(run), f"{role} {number}")
        if recording.name in names:
            recording = replace(recording, name=f"{recording.name} ({role} {number})")
        names.add(recording.name)
        recordings.append(recording)
    return recordings


def values_in_si(model: Network, values: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters by path, which may hold a `*`, from numbers or from text with a unit."""
    return {
        path: to_si(value, model.quantity(path).unit) for path, value in spread_out(model, values).items()
    }
