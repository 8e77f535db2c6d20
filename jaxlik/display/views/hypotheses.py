"""Views of tests and comparisons."""

import numpy as np

from jaxlik.display.formats import MISSING, decimals, probability, rounded
from jaxlik.display.layout import Row, View, in_which, is_large, listing, summary_of, tally
from jaxlik.display.reading import DataSets, excess_aic, method_name, null_values, some_of
from jaxlik.display.views.shared import fit_alerts, refit_alerts, simulation_facts, status_note, titled, trouble_alerts
from jaxlik.results.comparison import Comparison
from jaxlik.results.hypothesis import Test
from jaxlik.status import Status


def test_view(test: Test) -> View:
    sets = DataSets(test.fit)
    statistic, df, pvalue, status = map(sets.each, (test.statistic, test.df, test.pvalue, test.status))
    errors = [] if test.error is None else [sets.each(test.error)]
    null = null_values(test, sets)
    restrictions = (
        f"{name} = {rounded(values[0], digits=6) if len(values) == 1 else 'a value for each data set'}"
        for name, values in null.items()
    )

    def row(at: int, _: int) -> Row:
        p = [rounded(each, error[at], digits=3) for error in errors for each in (pvalue[at], error[at])]
        numbers = [decimals(statistic[at]), str(df[at]), *(p or [probability(pvalue[at])])]
        note, _ = status_note(status[at])
        return Row("", numbers, note and f"{note} under the null", bool(np.isnan(pvalue[at])))

    sides = "two-sided" if test.alternative == "two-sided" else f"alternative: {test.alternative}"
    facts = [f"{'likelihood ratio' if test.method == 'profile' else method_name(test.method)}, {sides}"]
    facts += simulation_facts(test.draws)
    alerts = fit_alerts(sets) + refit_alerts(test.failed)
    if (failed := np.isnan(pvalue) & (df > 0)).any():
        alerts.append(f"The test failed{in_which(sets, failed)}, and has no p-value.")
    if is_large(sets):
        span = " to ".join(map(str, np.unique([df.min(), df.max()])))
        facts += [f"df {span}; p-value below 0.05 in {(pvalue < 0.05).sum():,}"]
        facts += [f"under the null: {tally(status, Status)}"]
        table = summary_of({"statistic": statistic, "p-value": pvalue} | dict(zip(["error"], errors)))
    else:
        table = listing(sets, "", ["statistic", "df", "p-value"] + ["error"] * len(errors), 1, row)
    title = titled(f"Test of {some_of(restrictions, len(null))}", sets)
    return View(title, facts, alerts, table, [test.note] * bool(test.note))


def comparison_view(comparison: Comparison) -> View:
    sets, count = DataSets(comparison.fits[0]), len(comparison.fits)
    size, loglik, aic, bic, statistic, df, pvalue, status = (
        sets.first(getattr(comparison, field))
        for field in ("free_parameters", "loglik", "aic", "bic", "statistic", "df", "pvalue", "status")
    )
    best = excess_aic(comparison, sets) == 0

    def row(at: int, j: int) -> Row:
        numbers = [str(size[at, j]), decimals(loglik[at, j]), decimals(aic[at, j], 2), decimals(bic[at, j], 2)]
        numbers += [decimals(statistic[at, j]), str(df[at, j] or MISSING), probability(pvalue[at, j])]
        note, trouble = status_note(status[at, j])
        return Row(str(j), numbers, ", ".join(filter(None, [note, "lowest AIC" * bool(best[at, j])])), trouble)

    alerts = [alert for j in range(count) for alert in trouble_alerts(f"Fit {j}", sets, status[:, j])]
    facts = []
    if is_large(sets):
        facts = [f"fit {j}: {tally(status[:, j], Status)}; lowest AIC in {best[:, j].sum():,}" for j in range(count)]
        columns = {"statistic": statistic, "p-value": pvalue}
        table = summary_of({f"fit {j} {name}": each[:, j] for j in range(1, count) for name, each in columns.items()})
    else:
        table = listing(sets, "fit", ["parameters", "loglik", "AIC", "BIC", "statistic", "df", "p-value"], count, row)
    note = "Each fit is tested against the one before it, which assumes that the two are nested."
    return View(titled(f"Comparison of {count} fits", sets), facts, alerts, table, [note, *comparison.notes])
