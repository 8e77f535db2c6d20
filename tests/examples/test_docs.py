"""Run the manual and the quickstart as a reader would: each in a new process, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxlik as jl

ROOT = Path(__file__).parents[2]
CODE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^<!-- output -->\n```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if CODE.search(page.read_text("utf-8"))]


def run(folder, *arguments):
    """A process of its own keeps an example's global settings, JAX's and pyhf's, from other tests."""
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done


def script_of(text):
    """The page's code, with blank lines for its prose, so that a traceback gives lines of the page."""
    script = ""
    for block in CODE.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    """A text block marked `<!-- output -->` must be what is printed. Only lines marked `# warns` warn, once."""
    text = page.read_text("utf-8")
    script = script_of(text)
    done = run(tmp_path, "-W", "always::UserWarning", "-c", script)
    for output in OUTPUT.findall(text):
        assert output and words(output) in words(done.stdout), done.stdout
    marked = [str(number) for number, line in enumerate(script.splitlines(), 1) if "# warns" in line]
    assert re.findall(r"(\d+): FitWarning", done.stderr) == marked, done.stderr


def test_the_reference_has_every_public_name():
    documented = re.findall(r"^::: jaxlik\.(\w+)$", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert set(jl.__all__) - set(documented) == {"special", "stats"}


def test_quickstart(tmp_path):
    """The figures are those of the same likelihood maximised and profiled with SciPy."""
    done = run(tmp_path, ROOT / "examples/quickstart.py")
    assert "FitWarning" not in done.stderr
    assert "log-likelihood -106.579" in done.stdout
    assert "hazard_ratio 5.6 2.6 13.3" in words(done.stdout)
    assert "19.652" in done.stdout
    assert (tmp_path / "quickstart.png").read_bytes().startswith(b"\x89PNG")
