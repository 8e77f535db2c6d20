"""`from_pyhf` against pyhf's own likelihood, fits and limits."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxlik as jl
from jaxlik.adapters.counts import draw_counts

pyhf = pytest.importorskip("pyhf")


@pytest.fixture(scope="module", autouse=True)
def jax_backend():
    """Loading pyhf's JAX backend switches x64 on for the process, so both settings are put back."""
    x64, backend = jax.config.jax_enable_x64, pyhf.get_backend()
    jax.config.update("jax_enable_x64", True)
    pyhf.set_backend("jax", pyhf.optimize.scipy_optimizer(tolerance=1e-12))
    yield
    pyhf.set_backend(*backend)
    jax.config.update("jax_enable_x64", x64)


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, counts, *modifiers):
    return {"name": name, "data": counts, "modifiers": list(modifiers)}


@pytest.fixture(scope="module")
def pdf(jax_backend):
    """Three channels with every type of modifier. pyhf fixes `level[1]`, which has no uncertainty, and `held`."""
    mu, lumi, free = modifier("mu", "normfactor"), modifier("lumi", "lumi"), modifier("free", "shapefactor")
    rate = modifier("rate", "normsys", {"hi": 1.1, "lo": 0.92})
    tilt = modifier("tilt", "histosys", {"hi_data": [54.0, 29.0], "lo_data": [47.0, 32.0]})
    channels = {
        "search": [
            sample("signal", [4.0, 11.0], mu, lumi),
            sample("falling", [50.0, 30.0], lumi, rate, tilt, modifier("stat", "staterror", [2.0, 1.5])),
            sample("fakes", [5.0, 5.0], free),
        ],
        "sideband": [
            sample("falling", [200.0, 150.0], lumi, rate, modifier("held", "normfactor")),
            sample("level", [20.0, 20.0], modifier("level", "shapesys", [3.0, 0.0])),
        ],
        "control": [sample("fakes", [40.0, 40.0], free)],
    }
    parameters = [
        {"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "bounds": [[0.8, 1.2]], "inits": [1.0]},
        {"name": "held", "inits": [1.05], "fixed": True},
    ]
    spec = {"channels": [{"name": name, "samples": each} for name, each in channels.items()], "parameters": parameters}
    return pyhf.Model(spec, poi_name="mu")


@pytest.fixture(scope="module")
def data(pdf):
    return [44, 35, 61, 42, 241, 170, *pdf.config.auxdata]


@pytest.fixture(scope="module")
def model(pdf):
    return jl.from_pyhf(pdf)


@pytest.fixture(scope="module")
def fit(model, data):
    return model.fit(data)


def vector(pdf, params):
    return np.concatenate([np.ravel(params[name]) for name in pdf.config.par_order])


def test_best_fit_is_pyhfs(pdf, data, fit):
    best, twice_nll = pyhf.infer.mle.fit(data, pdf, return_fitted_val=True)
    assert fit.status == jl.Status.OK
    assert fit.labels == pdf.config.par_names
    assert sorted(fit.fixed) == ["held", "level[1]"]
    assert fit.observations == len(data)
    np.testing.assert_allclose(vector(pdf, fit.params), best, atol=1e-4)
    assert fit.loglik == pytest.approx(-float(twice_nll) / 2, abs=1e-8)
    assert fit.loglik == pytest.approx(float(pdf.logpdf(vector(pdf, fit.params), data)[0]), abs=1e-10)


def test_scan_is_pyhfs(pdf, data, fit):
    grid = [0.0, 1.0, 3.0]
    twice_nll = [pyhf.infer.mle.fixed_poi_fit(mu, data, pdf, return_fitted_val=True)[1] for mu in grid]
    np.testing.assert_allclose(fit.profile("mu", grid).loglik, -np.array(twice_nll) / 2, atol=1e-7)


def test_pyhfs_cls_is_five_percent_at_every_limit(pdf, data, fit):
    limit = fit.upper_limit("mu")
    assert float(pyhf.infer.hypotest(float(limit.observed), data, pdf)) == pytest.approx(0.05, abs=1e-4)
    for band, mu in enumerate(limit.expected):
        _, expected = pyhf.infer.hypotest(float(mu), data, pdf, return_expected_set=True)
        assert float(expected[band]) == pytest.approx(0.05, abs=1e-4)


def test_fixed_adds_to_pyhfs_and_overrides_it(model, data):
    fit = model.fit(data, fixed={"mu": 0.5, "held": 1.0})
    assert sorted(fit.fixed) == ["held", "level[1]", "mu"]
    assert (fit.params["mu"], fit.params["held"], fit.params["level"][1]) == (0.5, 1.0, 1.0)


def test_fixing_a_whole_array_overrides_the_element_that_pyhf_fixes(model, data):
    assert list(model.fit(data, fixed={"level": [0.9, 1.1]}).params["level"]) == [0.9, 1.1]


def test_a_batch_keeps_what_pyhf_fixes_and_stops_on_its_bound():
    """With the background held at 10, the signal is what is left of the count."""
    samples = [sample("s", [4.0], modifier("mu", "normfactor")), sample("b", [10.0], modifier("held", "normfactor"))]
    spec = {"channels": [{"name": "only", "samples": samples}], "parameters": [{"name": "held", "fixed": True}]}
    batch = jl.from_pyhf(pyhf.Model(spec, poi_name="mu")).fit_batch(np.array([[18], [12], [5]]))
    assert list(batch.status) == [jl.Status.OK, jl.Status.OK, jl.Status.AT_BOUND]
    np.testing.assert_allclose(batch.params["mu"], [2.0, 0.5, 0.0])


def test_simulation_has_the_moments_of_pyhfs_toys(pdf, model, data, fit):
    keys = jax.random.split(jax.random.key(0), 20_000)
    ours = np.asarray(jax.jit(jax.vmap(lambda key: model.simulate(key, fit.params, data)))(keys))
    np.random.seed(0)  # pyhf draws from NumPy's global generator
    theirs = np.asarray(pdf.make_pdf(jax.numpy.asarray(vector(pdf, fit.params))).sample((len(keys),)))
    expected = model.expected_data(fit.params, data)
    assert (abs(ours.mean(axis=0) - expected) < 4 * theirs.std(axis=0) / np.sqrt(len(keys))).all()
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.04)


@pytest.mark.parametrize("rate", [3.0, 1999.0, 2001.0, 1e8])
def test_counts_are_poisson_at_any_rate(rate):
    counts = np.asarray(jax.jit(draw_counts)(jax.random.key(1), np.full(200_000, rate)))
    cuts = stats.poisson.ppf([0.01, 0.1, 0.5, 0.9, 0.99], rate)
    wanted = stats.poisson.cdf(cuts, rate)
    assert (abs((counts[:, None] <= cuts).mean(axis=0) - wanted) < 4 * np.sqrt(wanted * (1 - wanted) / 2e5)).all()


def test_an_empty_bin_with_no_background():
    """With no nuisance parameter and no counts, W = 2μs."""
    spec = {"channels": [{"name": "only", "samples": [sample("signal", [2.0], modifier("mu", "normfactor"))]}]}
    fit = jl.from_pyhf(pyhf.Model(spec, poi_name="mu")).fit([0])
    assert fit.status == jl.Status.AT_BOUND
    assert fit.confint("mu")["mu"].upper == pytest.approx(stats.chi2.ppf(0.95, 1) / 4)


def test_an_empty_bin_may_have_a_negative_rate():
    signal = sample("signal", [5.0, -0.5], modifier("mu", "normfactor"))
    pdf = pyhf.Model({"channels": [{"name": "only", "samples": [signal, sample("b", [20.0, 0.3])]}]}, poi_name="mu")
    model = jl.from_pyhf(pdf)
    fit = model.fit([27, 0])
    best, twice_nll = pyhf.infer.mle.fit([27, 0], pdf, return_fitted_val=True)
    assert fit.status == jl.Status.OK and pdf.expected_data(best)[1] < 0
    np.testing.assert_allclose([fit.params["mu"], fit.loglik], [2.0, -twice_nll / 2], rtol=1e-8)
    assert model.simulate(jax.random.key(0), fit.params)[1] == model.expected_data(fit.params)[1] == 0
    assert np.isnan(model.logpdf(fit.params, np.array([27.0, 1.0]))[1])


def test_misuse_is_explained(pdf, model, data):
    with pytest.raises(ValueError, match="6 counts and then 7 auxiliary"):
        model.fit(data[:6])
    with pytest.raises(TypeError, match="needs its data"):
        model.fit()
    with pytest.raises(TypeError, match=r"\.model\(\)"):
        jl.from_pyhf(pdf.spec)
    with pytest.raises(ValueError, match="batch_size"):
        jl.from_pyhf(pyhf.simplemodels.uncorrelated_background([5.0], [10.0], [1.0], batch_size=2))


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_a_model_cut_to_float32_is_refused():
    with jax.enable_x64(False):
        narrow = pyhf.simplemodels.uncorrelated_background([5.0], [10.0], [1.0])
    with pytest.raises(RuntimeError, match="float32"):
        jl.from_pyhf(narrow)


def test_another_backend_is_named_and_left_alone(pdf):
    backend = pyhf.get_backend()
    pyhf.set_backend("numpy")
    try:
        with pytest.raises(RuntimeError, match=r"set_backend\('jax'\)"):
            jl.from_pyhf(pdf)
        assert pyhf.get_backend()[0].name == "numpy"
    finally:
        pyhf.set_backend(*backend)
