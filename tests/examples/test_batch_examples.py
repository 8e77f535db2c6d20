"""The examples of batches, at a small size. Their data is simulated, so their intervals should cover the truth."""

import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["counts", "spots"])
def test_example(name, tmp_path, capsys):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"](300, tmp_path / "picture.png")
    pyplot.close("all")
    coverage = re.search(r"cover the true \w+ in ([\d.]+)%", capsys.readouterr().out)
    assert 90 < float(coverage[1]) < 99
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
