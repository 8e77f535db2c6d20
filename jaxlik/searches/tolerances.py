"""The thresholds that more than one module must agree on. Each of the others is beside its use.

A Newton decrement, gᵀH⁻¹g, is twice the log-likelihood still to gain, or a squared distance in standard errors.
"""

from jaxlik.linalg.arrays import EPS

# In log-likelihood.
NEGLIGIBLE_GAIN = 1e-12  # too small to judge a step by
SAME_LOGLIK = 1e-6  # two strict maxima, or two points of a ridge, that differ by less are equally good
SAME_SUPREMUM = 1e-3  # the same, if one is a limit along a direction of recession: the most it is credited with

# As a Newton decrement.
CONVERGED = 1e-14

# As a share of |f| + ‖Dx‖, with D² the diagonal of H.
ROUNDING_IN_COST = 8 * EPS

# As a share of a pivot's diagonal entry: the least that it needs to be trusted unprobed.
WELL_CONDITIONED = 1e-9
ILL_CONDITIONED = 1e-5  # where the search did not end cleanly
