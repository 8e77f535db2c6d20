"""Several devices and several processes, which JAX must be told of before it starts: so each test runs a script."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chi2

PRELUDE = """
import json, sys
import jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec
import jaxlik as jl

rng = np.random.default_rng(0)
X = rng.normal(size=(64, 2))
y = X @ [1.0, -2.0] + rng.normal(size=64)
weights = np.arange(64) % 3.0
regression = jl.Model(lambda p, d: -0.5 * (d["y"] - d["X"] @ p["beta"]) ** 2, lambda d: {"beta": d["X"].mean(0)})

def sharded(array):
    sharding = NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), PartitionSpec("rows"))
    with jax.enable_x64(True):
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

def answers(fit):
    interval = fit.confint("beta[1]")["beta[1]"]
    return [*fit.params["beta"], interval.lower, interval.upper, fit.observations]
"""

FOUR_DEVICES = """
places = set()

def gaussian(p, y):
    return -0.5 * (y - p["mu"]) ** 2

def where(lanes, box):
    places.add(next(iter(jax.numpy.zeros(1).devices())).id)
    return np.zeros(len(lanes))

batch = rng.normal(size=(2048, 4))
fit = jl.fit_batch(gaussian, {"mu": 0.0}, batch)
fit._problem.map(where)
spread = sorted(places)
places.clear()
with jax.default_device(jax.devices()[2]):
    fit._problem.map(where)

grid = np.linspace(-1, 1, 20_000)
curve = fit[0].profile("mu", grid)

data, frequencies = {"X": sharded(X), "y": sharded(y)}, sharded(weights)
with jax.set_mesh(data["X"].sharding.mesh):
    whole = regression.fit(data, weights=frequencies)
print(json.dumps({
    "spread": spread,
    "chosen": sorted(places),
    "batch": abs(fit.params["mu"] - batch.mean(1)).max(),
    "grid": abs(curve.statistic - 4 * (grid - batch[0].mean()) ** 2).max(),
    "shards": [[shard.data.shape[0] for shard in a.addressable_shards] for a in whole._problem.sample.arrays],
    "sharded": answers(whole),
    "local": answers(regression.fit({"X": X, "y": y}, weights=weights)),
}))
"""

TWO_PROCESSES = """
data = {"X": sharded(X), "y": sharded(y)}
assert not data["X"].is_fully_addressable
try:
    regression.fit_batch(data)
except ValueError as error:
    refusal = str(error)
print(json.dumps({"sharded": answers(regression.fit(data, weights=sharded(weights))), "refusal": refusal}))
"""


def start(script, devices, *arguments):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": path}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def outputs(*processes):
    try:
        finished = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), [error for _, error in finished]
    return [json.loads(next(line for line in out.splitlines() if line.startswith("{"))) for out, _ in finished]


def weighted_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(64, 2))
    y = X @ [1.0, -2.0] + rng.normal(size=64)
    weights = np.arange(64) % 3.0
    cov = np.linalg.inv(X.T * weights @ X)
    beta, half = cov @ (X.T * weights @ y), np.sqrt(chi2.ppf(0.95, 1) * cov[1, 1])
    return [*beta, beta[1] - half, beta[1] + half, weights.sum()]


@pytest.fixture(scope="module")
def four_devices():
    return outputs(start(PRELUDE + FOUR_DEVICES, 4))[0]


def test_a_batch_spreads_over_all_devices_unless_one_is_chosen(four_devices):
    assert four_devices["spread"] == [0, 1, 2, 3]
    assert four_devices["chosen"] == [2]
    assert four_devices["batch"] < 1e-9


def test_a_long_grid_on_four_devices(four_devices):
    assert four_devices["grid"] < 1e-8


def test_sharded_data_is_fitted_where_it_lies(four_devices):
    assert four_devices["shards"] == [[16] * 4] * 3
    np.testing.assert_allclose(four_devices["sharded"], weighted_least_squares(), rtol=1e-7)
    np.testing.assert_allclose(four_devices["local"], weighted_least_squares(), rtol=1e-7)


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no collectives between CPU processes on Windows")
def test_two_processes_each_hold_half_of_the_data():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    join = (
        "import sys, jax\n"
        "jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1],\n"
        "                           cluster_detection_method='deactivate')\n"
    )
    script = join + PRELUDE + TWO_PROCESSES
    for output in outputs(start(script, 1, address, "0"), start(script, 1, address, "1")):
        np.testing.assert_allclose(output["sharded"], weighted_least_squares(), rtol=1e-7)
        assert "let each process fit its own" in output["refusal"]
