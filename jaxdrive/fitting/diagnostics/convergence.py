"""Findings about the minimum itself: convergence, residuals and bounds."""

from collections.abc import Iterator

import numpy as np

from jaxdrive.fitting.inference.identifiability import Identifiability
from jaxdrive.fitting.objective.objective import Objective, invert_information
from jaxdrive.fitting.optimization.continuation import LocalMinimum
from jaxdrive.fitting.optimization.multistart import SearchResult
from jaxdrive.fitting.parameters.parameter import Parameter
from jaxdrive.fitting.parameters.parameterization import Parameterization
from jaxdrive.fitting.result import Finding

from .missing_terms.detection import MissingTerms

MIN_BINDING_STATISTIC = 9.0  # Three standard errors.


def diagnose_search(objective: Objective, search: SearchResult, failure: str | None) -> Iterator[Finding]:
    """`failure` is why the simulations at the minimum are invalid, if they are."""
    best = search.best
    if failure or not np.isfinite(best.solution.cost):
        message = failure or "The simulation diverged. Check the inputs' units and the initial guesses."
        yield Finding("error", "simulation", message)
        return
    if not best.solution.converged:
        message = "The optimizer did not converge. Increase `iterations`, or give closer `start` values."
        yield Finding("error", "unsettled", message)
    if not search.is_confirmed and search.start_count == 1:
        message = (
            "The residuals exceed the noise, and may be a local minimum. Set `restarts` above 0 to check."
        )
        yield Finding("warning", "unconfirmed", message)
    elif not search.is_confirmed:
        message = (
            f"The residuals exceed the noise, and none of {search.start_count - 1} restarts fitted as well, "
            "so this may be a local minimum. Give closer `start` values, narrower bounds or more `restarts`."
        )
        yield Finding("error", "unconfirmed", message)
    for name, statistics in best.statistics.items():
        symptoms = [f"are {statistics.ratio:.3g} times its noise"] if statistics.is_above_noise else []
        if statistics.is_structured:
            symptoms.append(
                f"are structured (autocorrelation {statistics.correlation:.2f}, bursts of "
                f"{statistics.burst:.1f} times their size)"
            )
        if symptoms:
            yield Finding(
                "note", "misfit", f"The residuals of {name} {' and '.join(symptoms)}.", channel=name
            )
    yield from _diagnose_bounds(objective, best)


def revise_confirmation(findings: list[Finding], terms: MissingTerms) -> list[Finding]:
    """Return `findings`, with what the refits of missing terms showed about the minimum."""
    if terms.leaves_noise:  # Restarts that disagree are then no failure: the term explains the residuals.
        return [x for x in findings if (x.kind, x.severity) != ("unconfirmed", "error")]
    if terms.is_local_minimum and not any(finding.kind == "unconfirmed" for finding in findings):
        message = (
            "A refit from this minimum fits significantly better with other values, so it is only a local "
            "one. Give closer `start` values, narrower bounds or more `restarts`."
        )
        return [*findings, Finding("warning", "unconfirmed", message)]
    return findings


def _diagnose_bounds(objective: Objective, minimum: LocalMinimum) -> Iterator[Finding]:
    """A bound is a warning only if its Lagrange multiplier is significant."""
    unknowns, (point, evaluation, _, _) = objective.unknowns, minimum.solution
    is_at_upper = point >= unknowns.upper
    if not (is_at_bound := (point <= unknowns.lower) | is_at_upper).any():
        return
    _, gradient, hessian = objective.compute_quadratic(point, evaluation, minimum.stage)
    is_binding = np.ones(len(point), bool)
    if np.isfinite(hessian).all():
        is_binding = gradient**2 * np.diag(invert_information(hessian)) > MIN_BINDING_STATISTIC
    for name, indices in unknowns.indices.items():
        if not (count := int(is_at_bound[indices].sum())):
            continue
        parameter = unknowns.parameters[name]
        subject = f"{count} of the entries of {name} are at a" if indices.ndim else f"{name} is at its"
        if not (is_at_bound & is_binding)[indices].any():
            yield Finding("note", "bound", f"{subject} bound, within the noise of the logs.", [name])
            continue
        advice = (
            "Widen the bound, or fix the value."
            if _is_adjustable(parameter, bool(is_at_upper[indices].any()))
            else "The model allows no such value. Check the fixed parameters and the channels' gains."
        )
        message = f"{subject} bound, and the cost decreases beyond it. {advice}"
        yield Finding("note" if parameter.shape else "warning", "bound", message, [name])


def _is_adjustable(parameter: Parameter, is_upper: bool) -> bool:
    """Whether the bound is one of the search, and not the end of the field's valid range."""
    lower, upper = parameter.valid_range
    return parameter.within < np.inf or (parameter.upper < upper if is_upper else parameter.lower > lower)


def diagnose_identifiability(unknowns: Parameterization, identifiability: Identifiability) -> list[Finding]:
    """Return the notes on undetermined parameters, and an error if nothing at all is determined."""
    if identifiability.determined[: unknowns.count].any() or identifiability.combinations:
        return identifiability.findings
    message = (
        "The logs determine none of the parameters. Check that the inputs excite the model, and their signs."
    )
    return [Finding("error", "undetermined", message, list(unknowns.parameters)), *identifiability.findings]
