"""Text and notebook views."""

import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shown_results import AWKWARD, EVERY, MODEL, SINGLE, result

import jaxlik as jl
from jaxlik.display import formats, layout
from jaxlik.optional import require


def rows(shown):
    return [line.split() for line in str(shown).splitlines()]


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.words = set(), []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, words):
        self.words += words.split()


@pytest.mark.parametrize(
    ("value", "uncertainty", "expected"),
    [
        (3.14159, 0.0271, "3.142"),
        (3.14159, 0.0996, "3.14"),
        (45678.9, 1234.0, "45700"),
        (-1e-17, 0.5, "0.00"),
        (1.23456e-9, 5.6e-11, "1.235e-09"),
        (6.02214e23, 3e20, "6.0221e+23"),
        (1.0, 1e-300, "1.000000000000000"),
        (3.14159, np.nan, "3.142"),
        (-np.inf, 1.0, "-inf"),
        (np.nan, 1.0, "-"),
    ],
)
def test_a_value_is_rounded_to_the_second_digit_of_its_uncertainty(value, uncertainty, expected):
    assert formats.rounded(value, uncertainty) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_moves_a_value_by_a_small_part_of_its_uncertainty(value, uncertainty):
    assert abs(float(formats.rounded(value, uncertainty)) - value) <= 0.051 * uncertainty + 1e-14 * abs(value)


def test_an_end_is_never_rounded_to_zero():
    assert formats.interval(5.0, 0.00123, 40.0, 2.0) == ["5.0", "0.0012", "40.0"]
    assert formats.interval(5.0, 0.0, np.inf, 2.0) == ["5.0", "0.0", "inf"]


@pytest.mark.quick
def test_a_fit_prints_its_status_measures_and_rounded_estimates():
    assert str(result("fit", False)) == (
        "Fit: OK\n"
        "log-likelihood -20.000, AIC 44.00, BIC 42.77\n"
        "2 free parameters, 4 observations\n"
        "\n"
        "label        estimate  stderr\n"
        "mu               5.00    0.50\n"
        "<b>$x_$</b>     -5.00    0.50"
    )


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("intervals", "mu 5.00 4.02 5.98"),
        ("band", f"{AWKWARD}[1] 5.00 4.02 5.98"),
        ("profile", "-7 -28.000 16.000"),
        ("test", "4.000 1 0.0455"),
        ("comparison", "1 2 -20.000 44.00 42.77 4.000 1 0.0455 lowest AIC"),
        ("maxima", "0 -20.000 3 5 -5"),
        ("surface", "mu 5.00 4.00 7.00 4"),
        ("contour", "16 points at W = 5.991: 16 FOUND"),
        ("limit", "expected median 0.98"),
    ],
)
def test_each_result_prints_its_numbers(kind, row):
    assert row.split() in rows(result(kind, False))


@pytest.mark.parametrize(("kind", "batch"), EVERY)
def test_the_notebook_view_has_the_words_of_the_text_and_no_markup_of_the_user(kind, batch):
    shown = result(kind, batch)
    page = Page(shown)
    assert page.tags == {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.words == [word for word in repr(shown).split() if word != "!"]


@pytest.mark.parametrize("kind", [kind for kind, batch in EVERY if batch])
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.quick
def test_a_batch_names_the_group_in_trouble(kind, large, monkeypatch):
    monkeypatch.setattr(layout, "LISTED_DATA_SETS", 2 if large else 10)
    text = str(result(kind, True))
    assert "3 data sets" in text
    assert "INVALID" in text
    assert any(line.startswith("! ") and "(south)" in line for line in text.splitlines())
    assert ("Spread over" in text) == large
    assert ("_north" in text) != large


def test_a_large_batch_is_summarised_by_status():
    batch = result("fit", True)[np.repeat([1, 0, 2], [40_000, 59_990, 10])]
    lines = rows(batch)
    assert " ".join(lines[0]) == "Fits to 100,000 data sets: 99,990 OK, 10 INVALID"
    assert ["mu", "5.00", "6.00", "6.00"] in lines
    assert len(lines) < 15


def test_trouble_comes_with_its_message_and_marks_its_rows():
    with pytest.warns(jl.FitWarning):
        fit = jl.fit(lambda p: -((p["a"] + p["b"]) ** 2) - p["c"] ** 2, dict.fromkeys("abcd", 1.0), fixed={"d": 2.5})
    lines = str(fit).splitlines()
    assert lines[0] == "Fit: SINGULAR"
    assert fit.message == " ".join(line[2:] for line in lines if line.startswith("! "))
    assert ["! not identified" in line for line in lines[-4:]] == [True, True, False, False]
    assert lines[-1].split() == ["d", "2.5", "-", "fixed"]
    assert "! The fit is SINGULAR" in str(fit.confint("c", method="wald"))


def test_an_estimate_on_a_bound_says_so():
    assert ["mu", "0", "-", "on", "a", "bound"] in rows(MODEL.fit({**SINGLE, "x": -SINGLE["x"]}))


def test_ends_that_were_not_found_are_named():
    interval = replace(
        result("interval", False), lower=-np.inf, lower_status=jl.End.OPEN, upper=np.nan, upper_status=jl.End.FAILED
    )
    assert " ".join(rows(interval)[-1]) == f"{AWKWARD} -5.00 -inf - ! lower OPEN, upper FAILED"
    assert "! The region is disconnected" in str(replace(result("interval", False), disconnected=True))


def test_a_long_table_is_cut_but_its_trouble_is_not():
    ones, status = np.ones(5000), np.where(np.arange(5000) == 777, jl.End.FAILED, jl.End.FOUND)
    numbers = {"estimate": ones, "stderr": ones, "lower": 0 * ones, "upper": 2 * ones, "disconnected": ones < 0}
    text = str(replace(result("band", False), name="f", lower_status=status, upper_status=0 * status, **numbers))
    assert "! An end FAILED for f[777]." in text
    assert "... 4,980 more rows" in text
    assert "f[4999]" in text
    assert len(text.splitlines()) < 30


def test_a_fit_with_many_labels_prints_without_its_standard_errors(monkeypatch):
    def refuse(_):
        raise AssertionError("Printing asked for standard errors.")

    fit = result("fit", False)
    monkeypatch.setattr(jl.Fit, "labels", [f"a[{i}]" for i in range(1001)])
    monkeypatch.setattr(jl.Fit, "params", np.arange(1001.0))
    for name in ("stderr", "cov", "information"):
        monkeypatch.setattr(jl.Fit, name, property(refuse))
    assert ["a[1000]", "1000"] in rows(fit)
    assert "981" in Page(fit).words


def test_simulated_results_show_their_monte_carlo_error():
    test = replace(result("test", False), method="simulation", draws=2000, error=0.0047, failed=3, note="Take care.")
    assert ["4.000", "1", "0.0455", "0.0047"] in rows(test)
    assert all(words in str(test) for words in ("2,000 draws", "! 3 simulated refits failed", "Take care."))
    interval = replace(result("interval", False), lower_error=0.011, upper_error=0.023, failed=0)
    assert rows(interval)[-1][-2:] == ["0.011", "0.023"]
    limit = replace(result("limit", False), observed=5.8224, draws=500, error=0.12, failed=0)
    assert ["observed", "5.82", "0.12"] in rows(limit)


def test_a_fit_names_a_covariance_that_is_not_the_observed_one():
    assert "covariance: sandwich" in str(result("fit", False).with_covariance("sandwich"))


def test_control_characters_in_a_label_are_shown_and_not_obeyed():
    text = str(replace(result("interval", False), name="a\n\x1b[2Jb"))
    assert text.splitlines()[-1].startswith(r"a\n\x1b[2Jb ")


def test_printing_under_a_trace_is_harmless():
    kept = []

    def estimate(data):
        fit = MODEL.fit(data)
        kept.extend([fit, fit.confint(method="wald")])
        assert all("traced" in str(each) and "traced" in each._repr_html_() for each in kept)
        for method in (fit.to_frame, fit.plot):
            with pytest.raises(TypeError, match="holds no numbers"):
                method()
        return fit.params["mu"]

    with jax.enable_x64(True):
        jax.eval_shape(estimate, SINGLE)
    assert repr(kept[0]).startswith("Fit (traced")


def test_a_missing_library_is_named_with_its_install_command(monkeypatch):
    fit = result("fit", False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ImportError, match=r"`pip install matplotlib`, or `pip install '\.\[plot\]'`"):
        fit.plot()
    with pytest.raises(ImportError, match=r"`pip install polars`\.$"):
        fit.to_frame(backend="polars")


def test_a_broken_library_keeps_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("import its_missing_part\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="No module named 'its_missing_part'"):
        require("half_installed", "This test")


def test_views_load_no_optional_library():
    code = "import sys, jaxlik.display; print(*{'matplotlib', 'pandas', 'polars', 'narwhals'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
