"""`fit_batch`, on two Poisson samples with a common log rate `a` and a log ratio `b`, which has closed forms."""

import _thread
import dataclasses
import signal
import threading
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import chi2

import jaxlik as jl
from jaxlik import Status
from jaxlik.engine import policy

TREATED = np.repeat([0.0, 1.0], 4)
AXES = {"x": None, "y": 0}


def poisson(params, data):
    log_rate = params["a"] + params["b"] * data["x"]
    return data["y"] * log_rate - jnp.exp(log_rate)


MODEL = jl.Model(poisson, {"a": 0.0, "b": 0.0})
COUNTS = 1.0 + np.random.default_rng(0).poisson(np.exp(1 + 0.5 * TREATED), (1500, 8))


def fit_counts(y, **options):
    return MODEL.fit_batch({"x": TREATED, "y": y}, in_axes=AXES, **options)


def log_ratio(y):
    return np.log(y[..., 4:].sum(-1) / y[..., :4].sum(-1))


def statistic(y, b):
    """Given the total, the treated count is binomial with log odds b."""
    treated, total = y[..., 4:].sum(-1), y.sum(-1)
    return 2 * (treated * (log_ratio(y) - b) - total * (np.logaddexp(0, log_ratio(y)) - np.logaddexp(0, b)))


def upper_end(y):
    return brentq(lambda b: statistic(y, b) - chi2.ppf(0.95, 1), log_ratio(y), 20, xtol=1e-12)


@pytest.fixture(scope="module")
def fit():
    return fit_counts(COUNTS)


def use(monkeypatch, rules, **changes):
    monkeypatch.setattr(policy, "current", lambda: dataclasses.replace(rules, **changes))


@pytest.mark.quick
def test_every_data_set_gets_its_own_answers(fit):
    assert len(fit) == 1500 and (fit.status == Status.OK).all()
    np.testing.assert_allclose(fit.params["b"], log_ratio(COUNTS), atol=1e-8)
    np.testing.assert_allclose(fit.stderr["b"] ** 2, 1 / COUNTS[:, :4].sum(1) + 1 / COUNTS[:, 4:].sum(1), rtol=1e-6)
    np.testing.assert_allclose(fit.confint("b")["b"].upper[::100], list(map(upper_end, COUNTS[::100])), atol=1e-5)


def test_nulls_and_grids_may_differ_by_data_set(fit):
    null = np.linspace(-1, 1, 40)
    np.testing.assert_allclose(fit[:40].test({"b": null}).statistic, statistic(COUNTS[:40], null), atol=1e-6)
    grid = null[:, None] + [0.0, 0.5, 1.0]
    np.testing.assert_allclose(fit[:40].profile("b", grid).statistic, statistic(COUNTS[:40, None], grid), atol=1e-6)


def test_init_fixed_and_weights_may_differ_by_data_set():
    y, b = COUNTS[:5], np.linspace(0, 1, 5)
    held = fit_counts(y, fixed={"b": b}, init={"a": np.arange(5.0)})
    np.testing.assert_allclose(held.params["a"], np.log(y.sum(1) / (4 + 4 * np.exp(b))), atol=1e-8)
    np.testing.assert_array_equal(held._start[0], np.arange(5.0))
    weights = np.tile([2, 0, 1, 1], (5, 2)) * np.arange(1, 6)[:, None]
    weighted = fit_counts(y, weights=weights, init=lambda data: {"a": jnp.log(data["y"].mean())})
    np.testing.assert_allclose(weighted.params["b"], log_ratio(y * weights), atol=1e-8)
    assert weighted[[4, 0]].observations.tolist() == [40, 8]


def test_weights_may_be_of_any_type_but_not_all_zero():
    data, weights = {"x": TREATED, "y": COUNTS[0]}, np.tile([1, 0, 1, 1], 2)
    for kind in (int, bool, float):
        single = MODEL.fit(data, weights=weights.astype(kind))
        batch = fit_counts(COUNTS[:1], weights=weights[None].astype(kind))
        np.testing.assert_allclose([single.params["b"], *batch.params["b"]], log_ratio(COUNTS[0] * weights), atol=1e-8)
    with pytest.raises(ValueError, match="Every weight is zero"):
        MODEL.fit(data, weights=0 * weights)


def test_starts_may_be_a_list_of_dicts():
    fit = fit_counts(COUNTS[:2], starts=[{"a": 1000, "b": 0}, {"a": 1.0, "b": 0.5}])
    np.testing.assert_allclose(fit.params["b"], log_ratio(COUNTS[:2]), atol=1e-8)


def test_data_sets_may_lie_along_any_axis():
    fit = MODEL.fit_batch({"x": TREATED, "y": COUNTS[:5].T}, in_axes={"x": None, "y": -1})
    np.testing.assert_allclose(fit.params["b"], log_ratio(COUNTS[:5]), atol=1e-8)
    with pytest.raises(ValueError, match="None in `in_axes`"):
        MODEL.fit_batch({"x": TREATED, "y": COUNTS[:5]})
    with pytest.raises(ValueError, match="does not match the data"):
        MODEL.fit_batch({"x": TREATED, "y": COUNTS[:5]}, in_axes={"y": 0})


def test_a_new_batch_size_compiles_nothing(fit, compilations):
    fit.confint("b")
    with compilations() as compiled:
        for count in (1, 7, 1100):
            fit_counts(COUNTS[:count]).confint("b")
    assert not compiled


def hopeless():
    y, status = COUNTS[:600].copy(), np.zeros(600, int)
    y[100, 3], y[200], y[599, 4:] = np.nan, 0, 0
    status[[100, 200, 599]] = Status.INVALID, Status.DIVERGED, Status.DIVERGED
    return y, status


def test_hopeless_data_sets_get_true_statuses_and_harm_no_other(fit):
    y, status = hopeless()
    with pytest.warns(jl.FitWarning, match="597 OK, 2 DIVERGED, 1 INVALID") as caught:
        spoilt = fit_counts(y)
    assert len(caught) == 1
    np.testing.assert_array_equal(spoilt.status, status)
    np.testing.assert_array_equal(spoilt.params["b"][status == 0], fit.params["b"][:600][status == 0])
    assert (spoilt.evaluations > 0).all()
    failures = spoilt[~spoilt.converged]
    assert [each.status for each in failures] == [Status.INVALID, Status.DIVERGED, Status.DIVERGED]
    assert "rows 3" in failures[0].message and "b → −∞" in failures[-1].message


def test_counts_that_are_all_zero_leave_the_slope_open_on_both_sides():
    with pytest.warns(jl.FitWarning):
        slope = fit_counts(hopeless()[0])[[200]].confint("b")["b"]
    assert (slope.lower, slope.upper, slope.lower_status) == (-np.inf, np.inf, jl.End.OPEN)


def test_failures_can_be_refitted():
    start = np.where(np.arange(5) == 2, 1000.0, 0.0)
    with pytest.warns(jl.FitWarning, match="1 INVALID"):
        failed = ~fit_counts(COUNTS[:5], init={"a": start}).converged
    np.testing.assert_allclose(fit_counts(COUNTS[:5][failed]).params["b"], log_ratio(COUNTS[2:3]), atol=1e-8)


def test_an_empty_selection_says_so(fit):
    with pytest.raises(ValueError, match="holds no data sets"):
        fit[~fit.converged].confint()


@pytest.mark.filterwarnings("ignore::jaxlik.FitWarning")
@pytest.mark.parametrize(
    ("rules", "changes"),
    [
        (policy.CPU, {"threads": 1}),
        (policy.CPU, {"threads": 3, "max_block": 37}),
        (policy.ACCELERATOR, {"max_width": 512, "max_capacity": 2048}),
    ],
    ids=["one thread", "many small blocks", "wide chunks"],
)
def test_a_batch_agrees_with_single_fits_however_it_is_run(monkeypatch, rules, changes):
    y, status = hopeless()
    singles = {row: MODEL.fit({"x": TREATED, "y": y[row]}) for row in (0, 36, 37, 200, 598, 599)}
    use(monkeypatch, rules, **changes)
    batch = fit_counts(y)
    np.testing.assert_array_equal(batch.status, status)
    for row, single in singles.items():
        assert batch[row].status == single.status
        assert batch[row].loglik == pytest.approx(single.loglik, abs=1e-6)
        if single.converged:
            np.testing.assert_allclose(batch[row].cov, single.cov, rtol=1e-6)
    upper = batch[status == 0].confint("b")["b"].upper
    np.testing.assert_allclose(upper[::60], list(map(upper_end, y[status == 0][::60])), atol=1e-5)


def test_a_memory_map_is_read_a_block_at_a_time(tmp_path, monkeypatch):
    """Widened all at once, the file would take eight times its size."""
    use(monkeypatch, policy.CPU, threads=1, block_numbers=2**17, call_numbers=2**17)
    np.save(tmp_path / "y.npy", np.random.default_rng(0).integers(256, size=(2000, 2000), dtype=np.uint8))
    y = np.load(tmp_path / "y.npy", mmap_mode="r")
    model = jl.Model(lambda params, y: -0.5 * (y - params["mu"]) ** 2, {"mu": 100.0})
    model.fit_batch(y[:1])
    tracemalloc.start()
    try:
        fit = model.fit_batch(y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * y.nbytes
    np.testing.assert_allclose(fit.params["mu"], y.mean(axis=1))


def test_data_that_changes_under_a_batch_raises():
    y = COUNTS[:5].copy()
    fit = fit_counts(y)
    one = fit[3]
    y[3, [0, 7]] = y[3, 7] + 1, y[3, 0] - 1
    for ask in (lambda: fit.confint("b"), lambda: fit[3], lambda: fit[2:].test({"b": 0.0})):
        with pytest.raises(RuntimeError, match="data has changed"):
            ask()
    assert fit[:3].confint("b")["b"].upper[0] == pytest.approx(upper_end(y[0]), abs=1e-5)
    assert one.test({"b": 0.0}).statistic == pytest.approx(statistic(COUNTS[3], 0.0))


def test_a_progress_bar_is_shown_on_request_but_not_in_a_log(capsys):
    fit_counts(COUNTS)
    assert capsys.readouterr().err == ""
    fit_counts(COUNTS[:5], progress=True).confint("b")
    shown = capsys.readouterr().err
    assert "Fitting" in shown and "Intervals" in shown and "/5" in shown


def test_ctrl_c_returns_at_once_and_abandons_the_rest(fit, monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    use(monkeypatch, policy.CPU, threads=1, max_block=10)
    returned, seen = threading.Event(), []

    def init(data):
        seen.append(float(data["y"][0]))
        if len(seen) == 15:
            _thread.interrupt_main()
            assert returned.wait(60)
        return {"a": 0.0}

    with pytest.raises(KeyboardInterrupt):
        fit_counts(COUNTS, init=init)
    assert len(seen) == 15
    returned.set()
    for thread in threading.enumerate():
        if thread.name.startswith("jaxlik"):
            thread.join()
    assert len(seen) <= 21
