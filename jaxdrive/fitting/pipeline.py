"""`fit`, as a list of stages: read the data, search, infer, validate, diagnose."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.fitting.data.recording import Recording, read_runs
from jaxdrive.fitting.diagnostics.convergence import (
    diagnose_identifiability,
    diagnose_search,
    revise_confirmation,
)
from jaxdrive.fitting.diagnostics.data_faults import report_sample_faults
from jaxdrive.fitting.diagnostics.missing_terms.detection import MissingTerms, detect_missing_terms
from jaxdrive.fitting.diagnostics.preconditions import check_preconditions
from jaxdrive.fitting.diagnostics.prediction import diagnose_prediction
from jaxdrive.fitting.diagnostics.scale_faults import detect_scale_faults, screen_sensor_scales
from jaxdrive.fitting.diagnostics.scoring import build_traces, compute_scores, simulate_training_runs
from jaxdrive.fitting.diagnostics.stability import Sensitivity, diagnose_stability
from jaxdrive.fitting.diagnostics.validation import cross_validate, simulate_validation_run
from jaxdrive.fitting.inference.estimates import build_estimates
from jaxdrive.fitting.inference.inference import run_inference
from jaxdrive.fitting.inference.modes import estimate_modes
from jaxdrive.fitting.inference.profile import compute_profile
from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.optimization.continuation import Listener
from jaxdrive.fitting.optimization.multistart import SearchResult
from jaxdrive.fitting.optimization.progress import Progress
from jaxdrive.fitting.optimization.search import find_optimum
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.status import check_solution
from jaxdrive.network import Network
from jaxdrive.simulation import Settings

from .context import fitting_context
from .metadata import (
    annotate_trace,
    build_fitted_model,
    describe_provenance,
    describe_sensors,
    describe_settings,
    describe_setup,
)
from .problem import Problem
from .result import Finding, FitResult, sort_findings
from .selection import select_terms
from .specification import FitOptions


def fit(
    model: Network,
    runs: Any,
    inputs: Mapping[str, Any],
    measured: Mapping[str, Any],
    free: Sequence[str] | Mapping[str, Any],
    *,
    validation: Any = (),
    settings: Settings | None = None,
    options: FitOptions | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    title: str = "Fit",
) -> FitResult:
    """Identify parameters of `model` from logs, in float64. Check the result's `verdict` before using it.

    Args:
        runs: A log or a `Run`, or a list of them.
        inputs: For each signal that the logs drive, a channel, an expression or an `Input`.
        measured: For each measured output, a channel, an expression or a `Sensor`.
        free: The names of the parameters to fit, or a mapping from each to a start or a `Free`.
        validation: Runs on which to score the fitted model.
        checkpoint: A file that keeps the best point. An interrupted fit resumes from it.
        progress: Whether to show progress. By default, only in a terminal.
    """
    options = options or FitOptions()
    with fitting_context():
        # 1. Data and parameters. Stuck, clipped and not-available samples are excluded here.
        problem = Problem.of(model, runs, inputs, measured, free, settings, options.loss == "squares")
        held_out = read_runs(model, problem.dataset.mapping, validation, "validation")
        check_preconditions(problem, held_out, options)
        objective, scale_faults = screen_sensor_scales(Objective(problem), options)
        with Progress(objective.problem, options, checkpoint, progress) as listener:
            # 2. The search. A reversed sign or a wrong unit can explain a poor minimum.
            fitted = _run_search(objective, options, listener, listener.load_checkpoint())
            scale_faults = scale_faults or detect_scale_faults(objective, fitted.search, options)

            # 3. On request, the model is extended and searched again.
            selected_terms = []
            if options.select_terms and not (fitted.failure or scale_faults):
                selection = select_terms(fitted.objective, fitted.search, held_out)
                if selected_terms := selection.terms:
                    fitted, held_out = _run_search(Objective(selection.problem), options), selection.held_out

            result = _assess_fit(fitted, held_out, options, scale_faults)
    return replace(result, title=title, selected_terms=selected_terms)


class _Fitted(NamedTuple):
    """A finished search. `failure` is why the simulations at its minimum are invalid, if they are."""

    objective: Objective
    search: SearchResult
    failure: str | None
    counts: dict[str, Any]
    seconds: float


def _run_search(
    objective: Objective,
    options: FitOptions,
    listener: Listener = lambda *_: None,
    resume_from: tuple[Vector, int] | None = None,
) -> _Fitted:
    start_time, evaluator = time.perf_counter(), objective.evaluator
    compile_seconds = evaluator.clock.seconds
    search = find_optimum(objective, options, listener, resume_from=resume_from)
    seconds = time.perf_counter() - start_time - (evaluator.clock.seconds - compile_seconds)
    counts = {"attempts": search.start_count, "evaluations": evaluator.calls, "resumed": bool(resume_from)}
    # Every later stage needs the Jacobian at the minimum.
    solution, stage, _ = search.best
    solution = solution._replace(
        evaluation=objective.add_jacobian(solution.point, solution.evaluation, stage)
    )
    failure = check_solution(objective.problem, solution.point, solution.evaluation.residuals)
    return _Fitted(
        objective, search._replace(best=search.best._replace(solution=solution)), failure, counts, seconds
    )


def _assess_fit(
    fitted: _Fitted, held_out: Sequence[Recording], options: FitOptions, scale_faults: list[Finding]
) -> FitResult:
    objective, problem, minimum = fitted.objective, fitted.objective.problem, fitted.search.best
    point, evaluation, stage = minimum.solution.point, minimum.solution.evaluation, minimum.stage
    dataset, recordings = problem.dataset, [*problem.dataset.recordings, *held_out]
    findings = [*scale_faults, *report_sample_faults(dataset.mapping, recordings)]
    findings += diagnose_search(objective, fitted.search, fitted.failure)

    # 4. Inference: covariance, identifiability, the variation between runs, and the modes.
    inference = None if fitted.failure or scale_faults else run_inference(objective, minimum)
    parameters, covariance = build_estimates(problem, point, inference)
    try:
        modes = estimate_modes(problem, point, inference) if inference else []
    except Exception as error:  # A user's block can raise anything, and the estimates do not need the modes.
        modes = []
        findings.append(Finding("note", "modes", f"The modes could not be computed: {error!r}."))

    # 5. Validation, in open loop.
    training = simulate_training_runs(objective, point, stage, evaluation.residuals)
    values = problem.unknowns.named(point)
    scored = [
        simulate_validation_run(objective, values, stage, run, options) for run in held_out if inference
    ]
    in_sample = compute_scores([training])

    # 6. Diagnostics, whose findings decide the verdict.
    if inference:
        try:
            missing = detect_missing_terms(objective, fitted.search, parameters)
        except np.linalg.LinAlgError as error:  # A candidate's numerical failure must not lose the fit.
            missing = MissingTerms([], {name: [] for name in parameters})
            findings.append(
                Finding("warning", "terms_untested", f"The test for missing terms failed: {error}.")
            )
        terms, findings = missing.findings, revise_confirmation(findings, missing)
        parameters = {
            name: replace(estimate, biased_by=missing.biased_by[name])
            for name, estimate in parameters.items()
        }
        has_model_error, sensitivity = (
            bool(terms) or not minimum.is_at_noise_floor,
            Sensitivity(objective, stage, training),
        )
        findings += [*terms, *diagnose_identifiability(problem.unknowns, inference.identifiability)]
        findings += diagnose_prediction(training, scored, has_model_error)
        findings += diagnose_stability(parameters, terms, sensitivity, has_model_error)
    findings += [Finding("note", "log", note) for recording in recordings for note in recording.log.notes]

    # 7. Analyses on request.
    cross_validation = (
        cross_validate(objective, stage, options) if inference and options.cross_validate else {}
    )
    profiles = {
        name: compute_profile(objective, point, stage, inference.uncertainty, name)
        for name in options.profile
        if inference
    }

    return FitResult(
        title="",
        findings=sort_findings(findings),
        parameters=parameters,
        combinations=inference.identifiability.combinations if inference else [],
        covariance=covariance,
        sensors=describe_sensors(problem, minimum),
        validation=compute_scores(scored) if scored else in_sample,
        in_sample=in_sample,
        cross_validation=cross_validation,
        profiles=profiles,
        runs=dataset.run_names,
        inputs=list(dataset.mapping.inputs),
        settings=describe_settings(problem.settings),
        search=fitted.counts | {"method": stage.scheme.method_name, "step": stage.step / stage.refinement},
        timing={"compile_s": objective.evaluator.clock.seconds, "fit_s": fitted.seconds},
        provenance=describe_provenance(recordings) | describe_setup(problem),
        model=build_fitted_model(problem, point),
        traces=[
            *(annotate_trace(x, problem) for x in build_traces(training, "fit", evaluation.residuals)),
            *(annotate_trace(x, run.problem) for run in scored for x in build_traces(run, "validation")),
        ],
        objective=objective,
        stage=stage,
        point=point,
        modes=modes,
    )
