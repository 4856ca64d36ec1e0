"""Redraw emps_fit.png, the README's picture: `python docs/images/emps_fit.py`.

The measurement is from Janot, Gautier and Brunot, "Data Set and Reference Models of EMPS", 2019.
"""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import jaxdrive

FOLDER = Path(__file__).resolve().parent
CREDIT = "Measurement: Janot, Gautier and Brunot, EMPS data set (2019)"
TITLES = {"fit": "Fitted log", "validation": "Held-out log"}


def draw(result: jaxdrive.FitResult) -> Figure:
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=[2.2, 1])
    for trace, (above, below) in zip(result.traces, panels.T, strict=True):
        score = (result.in_sample if trace.role == "fit" else result.validation)[trace.sensor]
        above.set_title(f"{TITLES[trace.role]}: {1000 * score.rmse:.1f} mm RMS in a free run", loc="left")
        above.plot(trace.time, 1000 * trace.measured, color="#b4bdc7", linewidth=3, label="measured")
        above.plot(trace.time, 1000 * trace.simulated, color="#1f6fb5", linewidth=1.2, label="simulated")
        below.plot(trace.time, 1000 * (trace.measured - trace.simulated), color="#d9622b", linewidth=1.2)
        below.set_xlabel("time [s]")
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#edf0f3")
        panel.margins(x=0)
    panels[0, 0].set_ylabel("position [mm]")
    panels[1, 0].set_ylabel("error [mm]")
    panels[0, 0].set_ylim(top=315)
    panels[0, 0].legend(ncols=2, frameon=False, loc="upper left", borderaxespad=0)
    figure.align_ylabels()
    figure.supxlabel(CREDIT, x=0.995, ha="right", fontsize=8, color="#5f6b7a")
    return figure


if __name__ == "__main__":
    picture = io.BytesIO()
    draw(jaxdrive.load_study(FOLDER.parents[1] / "identification/emps").fit()).savefig(picture, dpi=130)
    # A palette makes the file a third of the size.
    Image.open(picture).convert("RGB").quantize(128).save(FOLDER / "emps_fit.png", optimize=True)
