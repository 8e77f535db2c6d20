"""Views of profiles, contours and surfaces."""

import numpy as np

from jaxlik.display.formats import counted, decimals, interval, percent, rounded
from jaxlik.display.layout import Row, Table, View, in_which, is_large, listing, summary_of, tally
from jaxlik.display.reading import DataSets, method_name
from jaxlik.display.views.shared import fit_alerts, search_alerts, status_note, titled
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.profile import Profile
from jaxlik.status import End, Status

_SHOWN_POINTS = 11


def profile_view(profile: Profile) -> View:
    sets = DataSets(profile.fit)
    status = sets.first(profile.status)
    facts = [f"{counted(status.size, 'point')}: {tally(status, Status)}"]
    if sets.batch:
        table = _curves(profile, sets)
    else:
        estimate, stderr = profile.estimate, profile.stderr
        error = "no stderr" if np.isnan(stderr) else f"stderr {rounded(stderr, stderr)}"
        facts.insert(0, f"estimate {rounded(estimate, stderr)}, {error}")
        table = _curve(profile)
    method = "" if profile.method == "profile" else f" ({method_name(profile.method)})"
    return View(titled(f"Profile of {profile.name}{method}", sets), facts, search_alerts(sets, status), table)


def _curve(profile: Profile) -> Table:
    """A sample from all along the curve says more than its two ends would."""
    count = len(profile.grid)
    shown = np.linspace(0, count - 1, count if count < 2 * _SHOWN_POINTS else _SHOWN_POINTS).round().astype(int)
    steps = np.diff(np.unique(profile.grid[shown]))
    exact = all(float(rounded(value)) == value for value in profile.grid[shown] if np.isfinite(value))
    step = steps.min() if steps.size and not exact else np.nan
    rows = [
        Row(
            "",
            [rounded(profile.grid[at], step), decimals(profile.loglik[at]), decimals(profile.statistic[at])],
            *status_note(profile.status[at]),
        )._replace(trouble=profile.status[at] >= Status.NOT_CONVERGED)
        for at in shown
    ]
    caption = f"{len(shown)} of the points:" if len(shown) < count else ""
    return Table("", [profile.name, "loglik", "statistic"], rows, caption)


def _curves(profile: Profile, sets: DataSets) -> Table:
    if is_large(sets):
        return summary_of({"estimate": profile.estimate, "stderr": profile.stderr})

    def row(at: int, _: int) -> Row:
        grid, stderr, status = profile.grid[at], profile.stderr[at], profile.status[at]
        numbers = [rounded(value, stderr) for value in (profile.estimate[at], stderr, grid.min(), grid.max())]
        return Row("", numbers, tally(status[status != Status.OK], Status), status.max() >= Status.NOT_CONVERGED)

    return listing(sets, "", ["estimate", "stderr", "grid from", "to"], 1, row)


def contour_view(contour: Contour) -> View:
    sets = DataSets(contour.fit)
    points, status, estimate = map(sets.first, (contour.points, contour.status, contour.estimate))
    lowest, highest = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    failed, disconnected, is_open = status == End.FAILED, sets.each(contour.disconnected), status == End.OPEN
    alerts, notes = fit_alerts(sets), []
    if failed.any():
        alerts.append(f"The search FAILED at {counted(failed.sum(), 'point')}{in_which(sets, failed)}.")
    if disconnected.any():
        alerts.append(f"The region is disconnected{in_which(sets, disconnected)}: this is the piece with the estimate.")
    if is_open.any():
        notes.append(f"The region is open{in_which(sets, is_open)}: it reaches to infinity.")

    def row(at: int, j: int) -> Row:
        trouble = ["incomplete"] * bool(failed[at].any()) + ["disconnected"] * bool(disconnected[at])
        numbers = interval(estimate[at, j], lowest[at, j], highest[at, j], np.nan)
        return Row(contour.names[j], numbers, ", ".join(trouble), bool(trouble))

    columns = {"estimate": estimate, "lowest": lowest, "highest": highest}
    if is_large(sets):
        table = summary_of({f"{n} {c}": each[:, j] for j, n in enumerate(contour.names) for c, each in columns.items()})
    else:
        table = listing(sets, "target", list(columns), 2, row)
    title = f"{percent(contour.level)} joint region of {' and '.join(contour.names)}"
    facts = [f"{counted(status.size, 'point')} at W = {decimals(contour.critical)}: {tally(status, End)}"]
    return View(titled(title, sets), facts, alerts, table, notes)


def surface_view(surface: Surface) -> View:
    sets = DataSets(surface.fit)
    status, estimate, *grids = map(sets.first, (surface.status, surface.estimate, surface.grid_a, surface.grid_b))

    def row(at: int, j: int) -> Row:
        grid = grids[j][at]
        return Row(surface.names[j], [*interval(estimate[at, j], grid.min(), grid.max(), np.nan), f"{len(grid):,}"])

    if is_large(sets):
        table = summary_of({f"{name} estimate": estimate[:, j] for j, name in enumerate(surface.names)})
    else:
        table = listing(sets, "target", ["estimate", "grid from", "to", "values"], 2, row)
    facts = [f"{counted(status.size, 'point')}: {tally(status, Status)}"]
    title = titled(f"Profile surface of {' and '.join(surface.names)}", sets)
    return View(title, facts, search_alerts(sets, status), table)
