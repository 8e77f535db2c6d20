"""What a fitter claims, what is true, and the verdict on each end."""

import math
from dataclasses import dataclass, field

from scipy import stats

CRITICAL = stats.chi2.ppf(0.95, 1)
WRONG = ("short", "long", "false open")  # the last is also a false AT_BOUND


@dataclass
class Truth:
    loglik: float  # the supremum
    lower: tuple  # the first crossings of the critical value less the tolerance, and plus it
    upper: tuple
    attained: bool  # whether the supremum is certainly a maximum at a finite point
    status: str | None = None  # "OK", "AT_BOUND" or "DIVERGED", where it is known exactly
    known: bool = True  # false if the search did not settle


@dataclass
class Answer:
    """What a fitter vouches for. `statuses` is empty, or an end NaN, where it declines."""

    statuses: tuple[str, ...] = ()  # the true statuses that would bear the fitter out
    loglik: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    params: dict | None = None
    diverged: bool = False  # said by the first fit or the last
    disconnected: bool = False
    excuse: str = ""


@dataclass
class Verdict:
    ends: list  # for each end "right", "declined", "unjudged" or one of WRONG
    faults: list = field(default_factory=list)  # of the fit: "lesser maximum", "false DIVERGED", "misreported"

    @property
    def disputed(self):
        return bool(self.faults) or any(end not in ("right", "declined") for end in self.ends)


def judge(answer, truth, limits, tolerance):
    faults = ["false DIVERGED"] if answer.diverged and truth.attained else []
    if not answer.statuses:
        return Verdict(["declined"] * 2, faults)
    excess = 2 * (answer.loglik - truth.loglik)
    # Where no maximum exists, a fitter that says so may stop anywhere below the supremum.
    if not excess >= -tolerance and (truth.attained or "DIVERGED" not in answer.statuses):
        faults.append("lesser maximum")
    if excess > tolerance or (truth.status and truth.status not in answer.statuses and not faults):
        faults.append("misreported")
    ends = []
    for sign, end, bracket, limit in zip((-1, 1), (answer.lower, answer.upper), (truth.lower, truth.upper), limits):
        if math.isnan(end):
            ends.append("declined")
        elif not truth.known:
            ends.append("unjudged")
        elif min(bracket) <= end <= max(bracket):
            ends.append("right")
        elif sign * end >= sign * limit:
            ends.append("false open")
        else:
            ends.append("short" if sign * end < sign * bracket[0] else "long")
    return Verdict(ends, faults)


def explain(answer, truth, verdict, statistics):
    """The claimed and true values behind a verdict; `statistics` has W at each claimed end, or NaN."""
    parts = [answer.excuse] if answer.excuse else []
    if verdict.faults:
        true = f"{truth.loglik:.6g}" + ("" if truth.attained else " (at infinity, or on a level ridge)")
        parts.append(f"{', '.join(verdict.faults)}: log-likelihood {answer.loglik:.6g}, truly {true}")
    for side, kind, w in zip(("lower", "upper"), verdict.ends, statistics):
        if kind != "right":
            low, high = sorted(getattr(truth, side))
            there = "" if math.isnan(w) else f" (W = {w:.3f})"
            parts.append(f"{side} {kind}: {getattr(answer, side):.6g}{there}, truly {low:.6g} to {high:.6g}")
    flags = [*answer.statuses, *["disconnected"] * answer.disconnected]
    return "; ".join(parts) + (f" [{', '.join(flags)}]" if flags else "")
