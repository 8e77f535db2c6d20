"""Views of intervals and limits."""

import numpy as np

from jaxlik.display import formats
from jaxlik.display.formats import counted, percent, rounded
from jaxlik.display.layout import Row, View, in_which, is_large, listing, summary, summary_of, tally
from jaxlik.display.reading import LIMITS, DataSets, IntervalRows, all_limits, method_name, some_of
from jaxlik.display.views.shared import fit_alerts, refit_alerts, simulation_facts, titled
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import End

_SIDES = ("lower", "upper")


def intervals_view(result: Interval | Intervals) -> View:
    rows = IntervalRows(result)
    sets = rows.sets
    values = {field: rows[field] for field in ("estimate", *_SIDES, "stderr")}
    status = {side: rows[f"{side}_status"] for side in _SIDES}
    errors = {f"{side} error": rows[f"{side}_error"] for side in _SIDES if rows.simulated}
    disconnected = rows["disconnected"]
    failed = (status["lower"] == End.FAILED) | (status["upper"] == End.FAILED)

    def row(at: int, j: int) -> Row:
        numbers = formats.interval(*(column[at, j] for column in values.values()))
        numbers += [rounded(column[at, j], digits=2) for column in errors.values()]
        notes = [f"{side} {End(codes[at, j]).name}" for side, codes in status.items() if codes[at, j] != End.FOUND]
        notes += ["disconnected"] * bool(disconnected[at, j])
        return Row(rows.name(j), numbers, ", ".join(notes), bool(failed[at, j] or disconnected[at, j]))

    def quantity(at: int) -> tuple[str, np.ndarray]:
        j, which = divmod(at, 3)
        field = ("estimate", *_SIDES)[which]
        return f"{rows.name(j)} {field}", values[field][:, j]

    def whose(mask: np.ndarray) -> str:
        (found,) = np.nonzero(mask.any(axis=0))
        return some_of(map(rows.name, found), len(found)) + in_which(sets, mask)

    alerts = fit_alerts(sets) + refit_alerts(rows["failed"] if rows.simulated else None)
    if failed.any():
        alerts.append(f"An end FAILED for {whose(failed)}.")
    if disconnected.any():
        alerts.append(f"The region is disconnected for {whose(disconnected)}: this is the piece with the estimate.")
    facts = simulation_facts(getattr(result, "draws", None))
    if is_large(sets):
        table = summary(3 * len(rows), quantity)
    else:
        table = listing(sets, "target", ["estimate", *_SIDES, *errors], len(rows), row)
    if is_large(sets) or len(table.rows) < failed.size:
        facts += [f"{side} ends: {tally(codes, End)}" for side, codes in status.items()]
    kind = ("pointwise " if rows.has_arrays else "") + ("interval" if len(rows) == 1 else "intervals")
    return View(titled(f"{percent(result.level)} {kind} ({method_name(result.method)})", sets), facts, alerts, table)


def limit_view(limit: UpperLimit) -> View:
    sets = DataSets(limit.fit)
    values, status = all_limits(limit, sets)
    errors = None if limit.error is None else sets.each(limit.error)
    failed = status == End.FAILED

    def row(at: int, j: int) -> Row:
        error = np.nan if errors is None else errors[at]
        numbers = [rounded(values[at, j], error)] + ([] if errors is None else ["" if j else rounded(error, error)])
        return Row(LIMITS[j], numbers, "" if status[at, j] == End.FOUND else End(status[at, j]).name, failed[at, j])

    facts = simulation_facts(limit.draws)
    if sets.batch:
        facts.append(f"observed limits: {tally(status[:, 0], End)}")
    alerts = fit_alerts(sets) + refit_alerts(limit.failed)
    if failed.any():
        alerts.append(f"{counted(failed.sum(), 'limit')} FAILED{in_which(sets, failed)}.")
    if is_large(sets):
        table = summary_of(dict(zip(LIMITS, values.T)))
    else:
        table = listing(sets, "", ["limit"] + ["error"] * (errors is not None), len(LIMITS), row)
    title = f"{percent(limit.level)} CLs upper limit on {limit.name} ({method_name(limit.method)})"
    return View(titled(title, sets), facts, alerts, table)
