"""Numbers with as many digits as their uncertainty supports."""

import math

MISSING = "-"


def rounded(value: float, uncertainty: float = math.nan, digits: int = 4) -> str:
    """To the second digit of the uncertainty; where there is none, to `digits` significant digits.

    >>> rounded(3.14159, 0.0271), rounded(0.0271, 0.0271)
    ('3.142', '0.027')
    """
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else str(float(value))
    if not 0 < uncertainty < math.inf:
        return f"{value + 0.0:.{digits}g}"
    place = _exponent(uncertainty, 2) - 1
    size = _exponent(max(abs(value), uncertainty), 17)
    place = max(place, size - 15)  # float64 holds no more
    if -5 < size < 7:
        return f"{round(float(value), -place) + 0.0:.{max(-place, 0)}f}"
    value = round(float(value), -place)
    return f"{value:.{max(_exponent(value, 16) - place, 0)}e}" if value else "0"


def interval(estimate: float, lower: float, upper: float, stderr: float) -> list[str]:
    """The estimate and both ends, to the second digit of half the distance to the nearer end."""
    distances = [abs(float(end) - float(estimate)) / 2 for end in (lower, upper)]
    nearest = min((distance for distance in distances if 0 < distance < math.inf), default=stderr)
    cells = [rounded(estimate, nearest)]
    for end, distance in zip((lower, upper), distances):
        cell = rounded(end, max(nearest, distance / 100) if distance < math.inf else nearest)
        # Whether an interval holds zero is what its reader wants to know.
        cells.append(rounded(end, digits=2) if cell != MISSING and float(cell) == 0 != end else cell)
    return cells


def decimals(value: float, places: int = 3) -> str:
    """For log-likelihoods and the like, where differences matter and size does not."""
    return f"{round(float(value), places) + 0.0:.{places}f}" if abs(value) < 1e12 else rounded(value, digits=13)


def probability(value: float) -> str:
    return rounded(value, digits=3)


def percent(level: float) -> str:
    return f"{100 * float(level):.10g}%" if level > 0.9999 else f"{100 * float(level):.4g}%"


def counted(count: float, noun: str) -> str:
    number = f"{int(count):,}" if count == int(count) else f"{count:,.6g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def _exponent(value: float, digits: int) -> int:
    """After rounding to that many digits, so that 0.0996 counts as 0.10."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
