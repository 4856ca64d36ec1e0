"""A block diagram."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from .series import TEMPLATE, text

Places = dict[str, np.ndarray]


def _owner(name: str) -> str:
    return name.partition(".")[0]


def _place(names: Sequence[str], joints: Sequence[Sequence[str]]) -> Places:
    """Columns by distance along the joints. Blocks that are joined to none share a row on top."""
    groups = [[_owner(port) for port in joint if _owner(port) in names] for joint in joints]
    joined = [name for name in names if any(name in group for group in groups)]
    loose = [name for name in names if name not in joined]
    places = {name: np.array([i, 1.0]) for i, name in enumerate(loose)}
    top = 0
    for first in joined:
        columns, column = [], [first] if first not in places else []
        while column:
            columns.append(column)
            places |= dict.fromkeys(column, np.zeros(2))
            near = (other for name in column for group in groups if name in group for other in group)
            column = [name for name in dict.fromkeys(near) if name not in places]
        height = max(map(len, columns), default=0)
        for x, column in enumerate(columns):
            places |= {
                name: np.array([x, top - i - (height - len(column)) / 2]) for i, name in enumerate(column)
            }
        top -= height
    return places


def _path(segments: Sequence[Sequence[np.ndarray]]) -> dict[str, np.ndarray]:
    points = np.array([point for segment in segments for point in (*segment, [np.nan] * 2)]).reshape(-1, 2)
    return {"x": points[:, 0], "y": points[:, 1]}


def diagram(kinds: Mapping[str, str], joints: Sequence[Sequence[str]], wires: Mapping[str, str]) -> go.Figure:
    """Blocks as boxes, joints as solid lines through a dot, and wires as dotted arrows."""
    places = _place(list(kinds), joints)
    figure = go.Figure()
    for joint in joints:
        ends = [places[_owner(port)] for port in joint if _owner(port) in places]
        if not ends:
            continue
        xs, ys = np.transpose(ends)
        middle = np.array([(xs.min() + xs.max()) / 2, ys.mean() - (0.4 if np.ptp(xs) == 0 else 0)])
        grounded = len(ends) < len(joint)
        lines = _path([(end, middle) for end in ends])
        figure.add_scatter(**lines, mode="lines", line={"color": "#444"}, hoverinfo="skip")
        marker = {
            "color": "#444",
            "size": 12 if grounded else 8,
            "symbol": "triangle-up" if grounded else "circle",
        }
        label = "<br>".join(map(text, joint))
        figure.add_scatter(x=middle[:1], y=middle[1:], marker=marker, hovertext=label, hoverinfo="text")
    for target, source in wires.items():
        start, end = places[_owner(source)], places[_owner(target)]
        # The bend parts two wires that run in opposite directions.
        bend = (start + end) / 2 + 0.25 * np.sign(end - start)[::-1] * [-1, 1] + [0, 0.05]
        figure.add_scatter(
            **_path([(start, bend, end)]),
            mode="lines+markers",
            line={"color": "#d62728", "dash": "dot", "width": 1, "shape": "spline"},
            marker={"symbol": "arrow", "angleref": "previous", "size": [0, 11, 0, 0], "opacity": 1},
            hovertext=text(f"{source} → {target}"),
            hoverinfo="text",
        )
    for name, (x, y) in places.items():
        label = f"<b>{text(name)}</b><br><sub>{text(kinds[name])}</sub>"
        box = {"bgcolor": "#eaf1fb", "bordercolor": "#1f77b4", "borderpad": 5}
        figure.add_annotation(x=x, y=y, text=label, showarrow=False, **box)
    low, high = np.min([*places.values()], axis=0) - 0.6, np.max([*places.values()], axis=0) + 0.6
    figure.update_xaxes(visible=False, range=[low[0], high[0]])
    figure.update_yaxes(visible=False, range=[low[1], high[1]])
    width, height = (high - low) * [170, 90] + 20
    margin = dict.fromkeys("lrtb", 10)
    return figure.update_layout(
        template=TEMPLATE, showlegend=False, width=width, height=height, margin=margin
    )
