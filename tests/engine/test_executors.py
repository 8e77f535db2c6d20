"""`executor=`."""

import os
import pickle
import signal
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxlik as jl
from jaxlik.engine import remote

Z = norm.ppf(0.975)
BATCH = np.random.default_rng(0).normal(size=(4096, 4))


def shifted_gaussian(shift):
    """Its estimate is the mean less `shift[0]`."""
    return jl.Model(lambda p, y: -0.5 * (y - p["mu"] - shift[0]) ** 2, {"mu": 0.0})


def round_trip(value):
    return pickle.loads(cloudpickle.dumps(value))


class Recording(Executor):
    """Runs each call at once, and notes how many bytes it would have sent."""

    def __init__(self):
        self.sizes = []

    def submit(self, function, *args):
        self.sizes.append(len(pickle.dumps((function, args))))
        future = Future()
        future.set_result(function(*args))
        return future


def test_the_questions_asked_of_a_batch_go_to_its_executor():
    executor = Recording()
    fit = shifted_gaussian(np.zeros(1)).fit_batch(BATCH, executor=executor)
    blocks = len(executor.sizes)
    twice = fit.confint({"twice": lambda p: 2 * p["mu"]}, method="wald")["twice"]
    assert len(executor.sizes) >= 2 * blocks > 2
    np.testing.assert_allclose(twice.upper, 2 * BATCH.mean(1) + Z, atol=1e-9)
    assert round_trip(fit)._problem.executor is None


def test_a_large_model_is_not_sent_with_every_block():
    shift = np.random.default_rng(1).normal(size=50_000)
    model = shifted_gaussian(shift)
    executor = Recording()
    fit = model.fit_batch(BATCH, executor=executor)
    executor.sizes.clear()
    fit.confint(method="wald")
    assert max(executor.sizes) < shift.nbytes / 2

    # A new worker has to ask for it.
    remote._received.clear()
    np.testing.assert_allclose(fit.confint(method="wald")["mu"].lower, BATCH.mean(1) - shift[0] - Z / 2, atol=1e-9)
    assert sum(size > shift.nbytes for size in executor.sizes) == 1


def test_groups_on_an_executor():
    table = {"g": np.array([0, 1, 1, 2, 2, 2]), "y": np.arange(6.0)}
    model = jl.Model(lambda p, d: -0.5 * (d["y"] - p["mu"]) ** 2, lambda d: {"mu": jnp.max(d["y"])})
    with ThreadPoolExecutor(2) as executor:
        fit = round_trip(model.fit_groups(table, by="g", executor=executor))
    np.testing.assert_allclose(fit.params["mu"], [0, 1.5, 4], atol=1e-9)
    assert fit[1].test({"mu": 0.5}).statistic == pytest.approx(2)


def test_what_is_not_an_executor_is_refused():
    with pytest.raises(TypeError, match=r"client\.get_executor"):
        shifted_gaussian(np.zeros(1)).fit_batch(BATCH, executor=4)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_no_data_set_is_lost_when_a_dask_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = str(tmp_path / "killed")
    data = BATCH.copy()
    data[3000, 0] = 7.0

    def init(y):
        """Written with NumPy, so it runs in the workers; the first to meet data set 3000 dies there."""
        if float(y[0]) == 7.0 and not Path(marker).exists():
            Path(marker).write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return {"mu": 0.0}

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        executor = client.get_executor(pure=False)
        fit = jl.fit_batch(lambda p, y: -0.5 * (y - p["mu"]) ** 2, init, data, executor=executor)
        wald = fit.confint(method="wald")["mu"]
    assert int(Path(marker).read_text()) in workers
    assert (fit.status == jl.Status.OK).all()
    np.testing.assert_allclose(wald.upper, data.mean(1) + Z / 2, atol=1e-9)
