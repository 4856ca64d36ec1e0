"""Plotly figures of sweeps and sensitivities."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from .series import TEMPLATE, text

Estimate = tuple[float, float, float]  # A value, and the ends of its interval.
MOST_POINTS = 2000  # In a panel; they are drawn at random.


def scatter(
    parameters: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray], units: Mapping[str, str]
) -> go.Figure:
    """A row of panels for each output, and a column for each parameter."""
    count = len(next(iter(outputs.values())))
    shown = np.random.default_rng(0).permutation(count)[:MOST_POINTS]
    parameters = parameters or {"sample": np.arange(count)}
    figure = make_subplots(len(outputs), len(parameters), shared_xaxes=True, shared_yaxes=True)
    labels = {name: text(f"{name} [{units.get(name) or 1}]") for name in (*parameters, *outputs)}
    marker = {"size": 4, "opacity": 0.6, "color": qualitative.D3[0]}
    for row, (output, y) in enumerate(outputs.items(), start=1):
        figure.update_yaxes(title_text=labels[output], row=row, col=1)
        for column, x in enumerate(parameters.values(), start=1):
            figure.add_scatter(
                x=x[shown], y=y[shown], mode="markers", marker=marker, name="", row=row, col=column
            )
    for column, name in enumerate(parameters, start=1):
        figure.update_xaxes(title_text=labels[name], row=len(outputs), col=column)
    width = 200 + 260 * len(parameters) if len(parameters) > 4 else None
    return figure.update_layout(
        template=TEMPLATE, showlegend=False, height=160 + 240 * len(outputs), width=width
    )


def bars(
    series: Mapping[str, Mapping[str, Mapping[str, Estimate]]], quantity: str, notes: Sequence[str]
) -> go.Figure:
    """From estimates as [series][output][parameter], a panel for each output. The notes stand above them."""
    outputs = next(iter(series.values()))
    figure = make_subplots(1, len(outputs), shared_yaxes=True, subplot_titles=list(map(text, outputs)))
    for colour, (label, by_output) in zip(qualitative.D3, series.items(), strict=False):
        for column, found in enumerate(by_output.values(), start=1):
            value, lower, upper = np.array(list(found.values())).T
            figure.add_bar(
                x=value,
                y=list(map(text, found)),
                error_x={"array": upper - value, "arrayminus": value - lower, "thickness": 1},
                orientation="h",
                name=label,
                legendgroup=label,
                showlegend=column == 1,
                marker_color=colour,
                row=1,
                col=column,
            )
    figure.update_xaxes(title_text=quantity).update_yaxes(autorange="reversed", type="category")
    top = 70 + 20 * len(notes)
    return figure.update_layout(
        template=TEMPLATE,
        title={"text": "<br>".join(map(text, notes)), "font_size": 13, "y": 0.97, "yanchor": "top"},
        margin_t=top,
        height=top + 120 + 44 * len(next(iter(outputs.values()))),
    )
