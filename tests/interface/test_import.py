"""`import jaxlik` is light and has no side effects."""

import json
import subprocess
import sys

import pytest

import jaxlik as jl

pytestmark = pytest.mark.quick

LIBRARIES = "cloudpickle jaxopt matplotlib narwhals numpyro optax pandas polars pyarrow pyhf tqdm"
HEAVY = tuple(f"{name}." for name in [*LIBRARIES.split(), "scipy.linalg", "scipy.special", "scipy.stats"])
PROBE = """
import json, sys, warnings
import jax
modules, settings = set(sys.modules), dict(jax.config.values)
warnings.simplefilter("error")
import jaxlik
changed = [name for name, value in settings.items() if jax.config.values[name] != value]
loaded = sorted(set(sys.modules) - modules)
jax.config.update("jax_num_cpu_devices", 2)  # raises once a backend has started
print(json.dumps({"changed": changed, "loaded": loaded}))
"""


def test_import_loads_nothing_heavy_changes_no_setting_and_says_nothing():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert found["changed"] == []
    assert not [name for name in found["loaded"] if f"{name}.".startswith(HEAVY)]


@pytest.mark.parametrize("library", ["numpyro", "pyhf"])
def test_a_missing_library_is_named_with_its_install_command(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {library}"):
        getattr(jl, f"from_{library}")(None)
