"""Views of fits, and of the maxima that they found."""

import numpy as np

from jaxlik.display.formats import MISSING, counted, decimals, rounded
from jaxlik.display.layout import LISTED_ROWS, Row, Table, View, cut, in_which, is_large, listing, summary, tally
from jaxlik.display.reading import MANY_LABELS, DataSets
from jaxlik.display.views.shared import status_note
from jaxlik.results.fit import FitLike
from jaxlik.results.maxima import Maxima
from jaxlik.status import Status

_WHY_NO_STDERR = {
    Status.AT_BOUND: "on a bound",
    Status.SINGULAR: "not identified, or on a bound",
    Status.DIVERGED: "no standard error",
}
_MAXIMA_LABELS = 6


def fit_view(fit: FitLike) -> View:
    sets, labels = DataSets(fit), fit.labels
    status = sets.first(fit.status)
    facts = [] if fit.covariance_kind == "observed" else [f"covariance: {fit.covariance_kind}"]
    notes = []
    if len(labels) > MANY_LABELS:
        notes.append(f"Standard errors are not shown for {len(labels):,} parameters. Ask `confint` for those you need.")
    if not sets.batch:
        notes = [fit.message] * bool(status[0] == Status.AT_BOUND) + notes
        alerts = [fit.message] * bool(status[0] > Status.AT_BOUND)
        return View(f"Fit: {fit.status.name}", _measures(fit) + facts, alerts, _estimates(fit, sets, labels), notes)

    trouble, alerts = status > Status.AT_BOUND, []
    if trouble.any():
        alerts.append(
            f"Trouble{in_which(sets, trouble)}. Select them with `fit[fit.status > jl.Status.AT_BOUND]`; "
            f"`fit[{trouble.argmax()}].message` explains the first."
        )
    table = _spread(fit, sets, labels) if is_large(sets) else _estimates(fit, sets, labels)
    return View(f"Fits to {counted(sets.count, 'data set')}: {tally(status, Status)}", facts, alerts, table, notes)


def _measures(fit: FitLike) -> list[str]:
    measures = f"log-likelihood {decimals(fit.loglik)}, AIC {decimals(fit.aic, 2)}"
    sizes = counted(fit.free_parameters, "free parameter")
    if np.isnan(fit.observations):
        return [measures, sizes]
    return [f"{measures}, BIC {decimals(fit.bic, 2)}", f"{sizes}, {counted(fit.observations, 'observation')}"]


def _estimates(fit: FitLike, sets: DataSets, labels: list[str]) -> Table:
    estimates, status, fixed = sets.elements(fit.params), sets.first(fit.status), set(fit.fixed)
    errors = sets.elements(fit.stderr) if len(labels) <= MANY_LABELS else None

    def row(at: int, j: int) -> Row:
        error = np.nan if errors is None else errors[at, j]
        note, trouble = status_note(status[at]) if sets.batch else ("", False)
        if labels[j] in fixed:
            return Row(labels[j], [rounded(estimates[at, j], digits=6), MISSING][: len(columns)], "fixed")
        if errors is not None and np.isnan(error) and not trouble:
            note, trouble = _WHY_NO_STDERR.get(status[at], ""), bool(status[at] > Status.AT_BOUND)
        elif status[at] == Status.AT_BOUND and errors is not None:
            note = ""
        return Row(labels[j], [rounded(estimates[at, j], error), rounded(error, error)][: len(columns)], note, trouble)

    columns = ["estimate"] if errors is None else ["estimate", "stderr"]
    return listing(sets, "label", columns, len(labels), row)


def _spread(fit: FitLike, sets: DataSets, labels: list[str]) -> Table | None:
    converged, estimates = fit.converged, sets.elements(fit.params)
    if not converged.any():
        return None
    quantities = [("", estimates)]
    if 2 * len(labels) <= LISTED_ROWS:
        quantities.append((" stderr", sets.elements(fit.stderr)))

    def quantity(at: int) -> tuple[str, np.ndarray]:
        j, which = divmod(at, len(quantities))
        suffix, values = quantities[which]
        return labels[j] + suffix, values[converged, j]

    return summary(len(labels) * len(quantities), quantity, f"{counted(converged.sum(), 'data set')} with a maximum")


def maxima_view(maxima: Maxima) -> View:
    sets, labels = DataSets(maxima.fit), maxima.fit.labels
    values = sets.elements(maxima.params, 1)[0]
    shown = labels[:_MAXIMA_LABELS]

    def row(at: int) -> Row:
        numbers = [decimals(maxima.loglik[at]), f"{maxima.count[at]:,}", *map(rounded, values[at, : len(shown)])]
        return Row(str(at), numbers, *status_note(maxima.status[at]))

    starts = counted(maxima.count.sum() + maxima.failed, "start")
    return View(
        f"{len(maxima):,} distinct {'maximum' if len(maxima) == 1 else 'maxima'} from {starts}",
        alerts=[f"{counted(maxima.failed, 'start')} led to no maximum."] * bool(maxima.failed),
        table=Table("rank", ["loglik", "starts", *shown], cut(len(maxima), row)) if len(maxima) else None,
        notes=[f"`to_frame()` has all {len(labels):,} parameters."] * (len(labels) > len(shown)),
    )
