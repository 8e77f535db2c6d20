"""Regression designs with and without aliased columns, and their tests by least squares."""

import numpy as np
from core_models import regression

DOSE, Y = regression(0)["X"][:, 1], regression(0)["y"]
ONES = np.ones(40)
DESIGNS = {
    "empty": np.column_stack([ONES, DOSE, 0 * DOSE]),
    "duplicate": np.column_stack([ONES, DOSE, -20 * DOSE]),
    "sum": np.column_stack([ONES, DOSE, 1 + DOSE]),
    "full": regression(0)["X"],
}


def restricted(design, held):
    """The df and W of a test that some coefficients of `LINE` are zero."""
    rest = np.where(np.isin(range(3), held), 0.0, design)
    squares = [((Y - each @ np.linalg.lstsq(each, Y)[0]) ** 2).sum() for each in (rest, design)]
    return np.linalg.matrix_rank(design) - np.linalg.matrix_rank(rest), squares[0] - squares[1]
