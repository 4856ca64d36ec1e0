"""The next steps that follow from a fit's findings, most urgent first."""

from collections.abc import Iterator

from jaxdrive.fitting.result import Finding, FitResult
from jaxdrive.text import listed

# By the kind of finding. {names} lists the runs, parameters or channels of all findings of that kind.
ACTIONS = {
    "outlier_run": "Check the calibration and the conditions of {names} before using the pooled values.",
    "bound": "Check whether {names} ended at a bound by absorbing an error of the model or of a channel.",
    "unstable": "Do not rely on {names} until the model fits all of the data with the same values.",
    "validation": "Inspect the traces of {names}, where the model predicts poorly.",
    "undetermined": "Take {names} from another source, or record a run that excites them.",
}


def _list_subjects(finding: Finding) -> list[str]:
    return [finding.run] if finding.run else finding.parameters or [finding.channel or "the model"]


def list_next_steps(result: FitResult) -> Iterator[str]:
    by_kind: dict[str, list[Finding]] = {}
    for finding in result.findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    if result.verdict == "failed":
        yield "Apply the fix that each error states, then fit again."
        return
    if terms := by_kind.get("missing_term"):
        yield (
            f"If {terms[0].term} at {terms[0].target} is physically plausible, append its lines to the study "
            "and fit again. To add terms automatically, fit with --select-terms."
        )
    elif "misfit" in by_kind:
        yield "Look in the error's spectrum for a mode or an order that the model lacks."
    if faults := by_kind.get("data_fault"):
        channels = listed(list(dict.fromkeys(str(finding.channel) for finding in faults)))
        yield f"Check the sensor and the logging of {channels}. The fit excluded the faulty samples."
    by_kind["bound"] = [finding for finding in by_kind.get("bound", ()) if finding.severity != "note"]
    for kind, action in ACTIONS.items():
        if names := [name for finding in by_kind.get(kind, ()) for name in _list_subjects(finding)]:
            yield action.format(names=listed(list(dict.fromkeys(names))))
    if not result.cross_validation and all(score.in_sample for score in result.validation.values()):
        yield "Test the model on a log that it was not fitted to, with jaxdrive validate."
    elif result.verdict != "doubtful":
        yield "Use the model within the range of these logs: simulate, sweep or export it."
