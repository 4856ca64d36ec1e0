"""Anti-jerk control: design on the two-mass model, then tuning and proof on a nonlinear car."""

from .car import draw_cars, nonlinear_car
from .design import close_loop, design_anti_jerk
from .tip_in import Assessment, TipIn, assess
from .tuning import tune

__all__ = [
    "Assessment",
    "TipIn",
    "assess",
    "close_loop",
    "design_anti_jerk",
    "draw_cars",
    "nonlinear_car",
    "tune",
]
