"""Expected information and sandwich covariances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

import jaxlik as jl

rng = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(90), rng.normal(size=(90, 2))])
CLUSTER = rng.integers(15, size=90)
COUNTS = rng.poisson(np.exp(DESIGN @ [0.5, 0.4, 0.0] + 0.6 * rng.normal(size=(2, 15))[:, CLUSTER]))
DATA = {"X": DESIGN, "y": COUNTS[0], "site": CLUSTER}
MODEL = jl.Model(
    lambda p, d: jl.stats.poisson.logpmf(d["y"], jnp.exp(d["X"] @ p["b"])),
    {"b": np.zeros(3)},
    simulate=lambda key, p, d: {**d, "y": jax.random.poisson(key, jnp.exp(d["X"] @ p["b"]))},
)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(DATA)


def reference(y, cluster=None, design=DESIGN):
    sm = pytest.importorskip("statsmodels.api")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": cluster, "use_correction": False}}
    return sm.GLM(y, design, sm.families.Poisson()).fit(
        tol=1e-13, **({"cov_type": "HC0"} if cluster is None else options)
    )


def test_sandwich_is_statsmodels(fit):
    assert fit.with_covariance("sandwich").stderr["b"] == pytest.approx(reference(COUNTS[0]).bse, rel=1e-6)
    for cluster in (CLUSTER, [f"site {i}" for i in CLUSTER], "site"):
        cov = fit.with_covariance("sandwich", cluster=cluster).cov
        assert cov == pytest.approx(reference(COUNTS[0], CLUSTER).cov_params(), rel=1e-6)


def test_sandwich_with_frequencies():
    weights = np.arange(90) % 3
    rows = np.arange(90).repeat(weights)
    fit = MODEL.fit(DATA, weights=weights)
    for cluster in (None, CLUSTER):
        theirs = reference(COUNTS[0, rows], None if cluster is None else cluster[rows], DESIGN[rows])
        assert fit.with_covariance("sandwich", cluster=cluster).stderr["b"] == pytest.approx(theirs.bse, rel=1e-6)


def test_sandwich_with_sampling_weights():
    """Each data set's weights are read by themselves, and their scale does not matter."""
    sm = pytest.importorskip("statsmodels.api")
    weights, whole = np.random.default_rng(1).uniform(10, 30, 90), np.arange(90) % 3
    theirs = sm.GLM(COUNTS[0], DESIGN, sm.families.Poisson(), var_weights=weights).fit(tol=1e-13, cov_type="HC0").bse
    each = np.stack([weights, weights / 1e4, whole])
    batch = MODEL.fit_batch(DATA | {"y": COUNTS[[0, 0, 0]]}, in_axes={"X": None, "y": 0, "site": None}, weights=each)
    rows = np.arange(90).repeat(whole)
    expected = np.array([theirs, theirs, reference(COUNTS[0, rows], None, DESIGN[rows]).bse])
    assert batch.with_covariance("sandwich").stderr["b"] == pytest.approx(expected, rel=1e-6)


def test_large_whole_weights_may_be_of_either_kind():
    fit, plain = MODEL.fit(DATA, weights=np.full(90, 25)), reference(COUNTS[0]).bse
    with pytest.warns(jl.FitWarning, match="5.0 times too small"):
        assert fit.with_covariance("sandwich").stderr["b"] == pytest.approx(plain / 5, rel=1e-6)
    assert fit.with_covariance("sandwich", cluster=False).stderr["b"] == pytest.approx(plain / 5, rel=1e-6)
    assert fit.with_covariance("sandwich", cluster=np.arange(90)).stderr["b"] == pytest.approx(plain, rel=1e-6)


def test_labels_of_clusters_stay_distinct(fit):
    expected = reference(COUNTS[0], CLUSTER).bse
    for labels in (
        [*range(7), *map(str, range(7)), "nan"],
        [0.5, *range(2**62, 2**62 + 14)],
        [*range(2**70, 2**70 + 15)],
    ):
        robust = fit.with_covariance("sandwich", cluster=[labels[i] for i in CLUSTER])
        assert robust.stderr["b"] == pytest.approx(expected, rel=1e-6)
    masked, kept = np.ma.masked_equal(CLUSTER, 3), CLUSTER != 3
    with pytest.raises(ValueError, match="missing"):
        fit.with_covariance("sandwich", cluster=masked)
    robust = MODEL.fit(DATA, weights=kept).with_covariance("sandwich", cluster=masked)
    assert robust.stderr["b"] == pytest.approx(reference(COUNTS[0, kept], CLUSTER[kept], DESIGN[kept]).bse, rel=1e-6)


def test_batch():
    batch = MODEL.fit_batch(DATA | {"y": COUNTS}, in_axes={"X": None, "y": 0, "site": None})
    robust = batch.with_covariance("sandwich", cluster=CLUSTER)
    assert robust.stderr["b"] == pytest.approx(np.array([reference(y, CLUSTER).bse for y in COUNTS]), rel=1e-6)
    assert (robust[1].covariance_kind, robust[1].stderr["b"]) == ("sandwich", pytest.approx(robust.stderr["b"][1]))
    # With a canonical link the two informations are equal, and the simulation has no error.
    assert batch.with_covariance("expected").cov == pytest.approx(batch.cov, rel=1e-6)


def test_sandwich_fit_allows_only_wald(fit):
    robust, theirs = fit.with_covariance("sandwich"), reference(COUNTS[0])
    interval = robust.confint()["b[1]"]
    assert (interval.method, [interval.lower, interval.upper]) == ("wald", pytest.approx(theirs.conf_int()[1]))
    assert robust.test({"b[2]": 0.0}).pvalue == pytest.approx(theirs.pvalues[2])
    joint = theirs.wald_test(np.eye(3)[1:], scalar=True).statistic
    assert robust.test({"b[1]": 0.0, "b[2]": 0.0}).statistic == pytest.approx(joint)
    assert robust.profile("b[1]", method="wald").region() == [pytest.approx(tuple(theirs.conf_int()[1]))]
    for ask in (
        lambda: robust.confint(method="profile"),
        lambda: robust.test({"b[2]": 0.0}, method="rstar"),
        lambda: robust.profile("b[1]"),
        lambda: robust.contour("b[0]", "b[1]"),
        lambda: robust.surface("b[0]", "b[1]"),
        lambda: robust.upper_limit("b[0]"),
    ):
        with pytest.raises(ValueError, match="sandwich"):
            ask()
    assert (robust.with_covariance("observed").cov == fit.cov).all()


def test_expected_information_is_nists():
    """BoxBOD, from the NIST Statistical Reference Datasets, whose σ divides by n − 2 where ours divides by n."""

    def mean(p, x):
        return p["b"][0] * (1 - jnp.exp(-p["b"][1] * x))

    fit = jl.fit(
        lambda p, d: norm.logpdf(d["y"], mean(p, d["x"]), p["sigma"]),
        {"b": np.array([100.0, 0.75]), "sigma": 10.0},
        {"x": np.array([1, 2, 3, 5, 7, 10]), "y": np.array([109, 149, 149, 191, 213, 224])},
        bounds={"sigma": (0, None)},
        simulate=lambda key, p, d: {"y": mean(p, d["x"]) + p["sigma"] * jax.random.normal(key, (6,))},
    )
    certified = np.array([12.354515176, 0.10455993237]) * np.sqrt(4 / 6)
    expected = fit.with_covariance("expected", draws=10_000)
    assert expected.stderr["b"] == pytest.approx(certified, rel=3e-3)
    assert (abs(fit.stderr["b"] / certified - 1) > 0.03).all()
    assert expected.cov @ expected.information == pytest.approx(np.eye(3), abs=1e-9)

    wald, profile = (expected.confint("b[0]", method=method)["b[0]"] for method in ("wald", None))
    assert wald.upper - wald.estimate == pytest.approx(stats.norm.ppf(0.975) * expected.stderr["b"][0])
    assert (profile.upper, profile.stderr) == (fit.confint("b[0]")["b[0]"].upper, pytest.approx(wald.stderr))


def test_standard_errors_of_very_many_parameters():
    """x = a + b + noise with a standard normal penalty on each a, so b has variance 2/n."""
    x = np.random.default_rng(0).normal(size=9000)
    fit = jl.fit(lambda p, x: -0.5 * ((x - p["a"] - p["b"]) ** 2 + p["a"] ** 2), {"b": 0.0, "a": np.zeros(9000)}, x)
    assert list(fit.stderr) == ["b", "a"]
    assert fit.stderr["b"] == pytest.approx(np.sqrt(2 / 9000))
    with pytest.raises(MemoryError, match="method='wald'"):
        fit.stderr["a"]


def test_says_what_is_wrong(fit):
    for options, message in [
        ({"kind": "robust"}, "`kind`"),
        ({"kind": "expected", "cluster": CLUSTER}, "kind='sandwich'"),
        ({"kind": "expected", "draws": 3}, "at least 5"),
        ({"kind": "sandwich", "cluster": CLUSTER[1:]}, r"shape \(90,\)"),
        ({"kind": "sandwich", "cluster": "clinic"}, "no numeric column"),
        ({"kind": "sandwich", "cluster": np.where(CLUSTER, CLUSTER, np.nan)}, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.with_covariance(**options)
    with pytest.warns(jl.FitWarning, match="no more clusters than parameters"):
        assert np.isnan(fit.with_covariance("sandwich", cluster=np.zeros(90)).stderr["b"]).all()
    with pytest.raises(ValueError, match="one term for each"):
        jl.fit(lambda p: -(p["x"] ** 2), {"x": 1.0}).with_covariance("sandwich")
