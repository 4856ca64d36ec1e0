"""Filtering the residuals of all sensors into innovations, by a vector autoregression.

The observer is not the optimal filter, so process noise leaves its residuals correlated in time and between
sensors. Least squares on them is inefficient, and biased by what the observer feeds back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdrive.arrays import library_for
from jaxdrive.fitting.data.resampling import Measurement, apply_filter
from jaxdrive.fitting.data.segments import Segment
from jaxdrive.fitting.predictor.stage import Stage


def align_samples(values: Any, source: Measurement, target: Measurement) -> Any:
    """Return the latest of `source`'s `values` at each of `target`'s times, or 0 before the first."""
    if np.array_equal(source.time, target.time):
        return values
    return pad_start(values, 1)[..., np.searchsorted(source.time, target.time, "right")]


def pad_start(values: Any, count: int) -> Any:
    return library_for(values).pad(values, [*[(0, 0)] * (values.ndim - 1), (count, 0)])


def whiten_sensors(segment: Segment, series: Sequence[Any], stage: Stage) -> list[Any]:
    """Return each sensor's innovations. `series` has samples on its last axis, and may be traced."""
    whitened, measurements = list(series), segment.measurements
    for target, filters in enumerate(stage.whitening if stage.is_whitened else ()):
        if not len(measurements[target].time):
            continue
        aligned = (
            align_samples(x, y, measurements[target]) for x, y in zip(series, measurements, strict=True)
        )
        whitened[target] = sum(
            apply_filter(pad_start(values, len(taps) - 1), taps)
            for values, taps in zip(aligned, filters, strict=False)
            if taps.any()
        )
    return whitened
