"""Curves over time and over frequency."""

from collections.abc import Mapping
from html import escape

import numpy as np
import plotly.graph_objects as go
from jaxtyping import ArrayLike
from plotly.colors import qualitative
from plotly.subplots import make_subplots

TEMPLATE = "plotly_white"
MOST_RUNS = 100  # Of a batch; more would only paint the panel over.


def text(name: str) -> str:
    """A user's name as Plotly must get it to show it unchanged, since it reads tags and links in labels."""
    return escape(name, quote=False)


def _line(x: ArrayLike, y: ArrayLike, name: str, number: int, in_legend: bool = True) -> go.Scatter:
    colour = qualitative.D3[number % len(qualitative.D3)]
    label = {"name": text(name), "legendgroup": name, "showlegend": in_legend}
    return go.Scatter(x=np.asarray(x), y=np.asarray(y), mode="lines", line={"color": colour}, **label)


def time_series(time: ArrayLike, curves: Mapping[str, ArrayLike], units: Mapping[str, str]) -> go.Figure:
    """A panel for each unit. Time is the last axis; any before it are the runs of a batch."""
    panels = list(dict.fromkeys(units[name] for name in curves))
    figure = make_subplots(max(len(panels), 1), shared_xaxes=True, vertical_spacing=0.1 / (len(panels) + 1))
    for number, (name, values) in enumerate(curves.items()):
        runs = (np.reshape(each, (-1, np.shape(time)[-1])) for each in np.broadcast_arrays(time, values))
        # One trace with a gap after each run draws far faster than a trace for each.
        x, y = (
            np.pad(run[:MOST_RUNS], ((0, 0), (0, 1)), constant_values=np.nan).ravel()[:-1] for run in runs
        )
        figure.add_trace(_line(x, y, name, number), row=panels.index(units[name]) + 1, col=1)
    for row, unit in enumerate(panels, start=1):
        figure.update_yaxes(title_text=text(unit), row=row)
    figure.update_xaxes(title_text="time [s]", row=max(len(panels), 1))
    return figure.update_layout(template=TEMPLATE, height=180 + 220 * len(panels), hovermode="x")


def comparison(panels: Mapping[str, tuple[ArrayLike, ArrayLike, ArrayLike]]) -> go.Figure:
    """A panel for each label, from its times, its measured values and its simulated ones."""
    figure = make_subplots(len(panels), shared_xaxes=True, vertical_spacing=0.1 / (len(panels) + 1))
    for row, (label, (time, *curves)) in enumerate(panels.items(), start=1):
        for number, name in enumerate(("measured", "simulated")):
            figure.add_trace(_line(time, curves[number], name, number, in_legend=row == 1), row=row, col=1)
        figure.update_yaxes(title_text=text(label), row=row)
    figure.update_xaxes(title_text="time [s]", row=len(panels))
    return figure.update_layout(template=TEMPLATE, height=180 + 220 * len(panels), hovermode="x")


def bode(frequencies: ArrayLike, gains: Mapping[str, ArrayLike]) -> go.Figure:
    """Magnitude and phase of complex gains, at frequencies in rad/s."""
    figure = make_subplots(2, shared_xaxes=True, vertical_spacing=0.04)
    for number, (name, gain) in enumerate(gains.items()):
        phase = np.degrees(np.unwrap(np.angle(np.asarray(gain))))
        figure.add_trace(_line(frequencies, np.abs(gain), name, number), row=1, col=1)
        figure.add_trace(_line(frequencies, phase, name, number, in_legend=False), row=2, col=1)
    figure.update_xaxes(type="log").update_xaxes(title_text="frequency [rad/s]", row=2)
    figure.update_yaxes(type="log", title_text="gain", row=1).update_yaxes(title_text="phase [°]", row=2)
    return figure.update_layout(template=TEMPLATE, height=600)
