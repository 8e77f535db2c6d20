"""`to_frame`."""

import datetime
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from shown_results import AWKWARD, EVERY, SITES, TIMES, Z, result, ungrouped

import jaxlik as jl


@pytest.mark.parametrize(("kind", "batch"), EVERY)
def test_every_frame_survives_parquet_and_is_the_same_in_each_backend(kind, batch, tmp_path):
    shown, path = result(kind, batch), tmp_path / "frame.parquet"
    frame = shown.to_frame()
    frame.to_parquet(path)
    pd.testing.assert_frame_equal(pd.read_parquet(path), frame)
    polars = shown.to_frame(backend="polars")
    assert_frame_equal(pl.read_parquet(path).fill_nan(None), polars.fill_nan(None))
    assert_frame_equal(pl.from_arrow(shown.to_frame(backend="pyarrow")), polars)
    polars.write_parquet(path)
    assert_frame_equal(pl.read_parquet(path), polars)
    assert set(frame.filter(like="status").to_numpy().ravel()) <= {*jl.Status.__members__, *jl.End.__members__}


@pytest.mark.parametrize("kind", [kind for kind, batch in EVERY if batch])
def test_a_batch_is_its_single_frames_stacked_with_their_keys(kind):
    single, batch = result(kind, False).to_frame(), result(kind, True).to_frame()
    assert list(batch.columns) == ["data_set", "site", *single.columns]
    assert list(batch["data_set"]) == list(np.repeat(range(3), len(single)))
    assert list(batch["site"]) == list(np.repeat(sorted(SITES), len(single)))
    north = batch[batch["site"] == "_north"].reset_index(drop=True)
    pd.testing.assert_frame_equal(north[single.columns], single, atol=1e-5)


@pytest.mark.quick
def test_a_fit_has_a_row_for_each_data_set_and_label():
    frame = result("fit", True).to_frame()
    assert list(frame["label"]) == ["mu", AWKWARD] * 3
    assert list(frame["status"]) == ["OK"] * 4 + ["INVALID"] * 2
    assert_allclose(frame["estimate"][:4], [6, -5, 5, -5])
    assert_allclose(frame["stderr"], [0.5] * 4 + [np.nan] * 2)
    frame.loc[0, "estimate"] = 0.0  # the frame is the user's own
    assert result("fit", True).params["mu"][0] == pytest.approx(6)


def test_a_selection_says_which_data_sets_it_holds():
    whole = ungrouped()
    assert "original_data_set" not in whole.to_frame()
    selection = whole[whole.params["mu"] > 5.5][::-2]
    for shown in (selection, selection.confint("mu", method="wald")):
        frame = shown.to_frame()[:: 2 if shown is selection else 1]
        assert frame[["data_set", "original_data_set"]].to_numpy().tolist() == [[0, 3], [1, 1]]
        assert_allclose(frame["estimate"], [8, 6])
        assert re.findall(r"^(\w+): (?:mu|label|target)", str(shown), re.MULTILINE) == ["original_data_set", "3", "1"]
    assert list(result("fit", True)[1:].to_frame().columns[:3]) == ["data_set", "site", "label"]


def test_nested_parameters_keep_the_order_that_they_were_written_in():
    goal = {"z": np.array([[1.0, 2.0], [3.0, 4.0]]), "a": 5.0}
    fit = jl.fit(
        lambda p: -((p["z"] - goal["z"]) ** 2).sum() - (p["a"] - goal["a"]) ** 2,
        {"z": np.zeros((2, 2)), "a": 0.0},
        fixed={"z[0,1]": 7.0},
    )
    frame = fit.to_frame()
    assert list(frame["label"]) == ["z[0,0]", "z[0,1]", "z[1,0]", "z[1,1]", "a"]
    assert list(frame["fixed"]) == [False, True, False, False, False]
    assert_allclose(frame["estimate"], [1, 7, 3, 4, 5])


def test_a_fit_too_large_for_standard_errors_prints_and_has_a_frame_without_them():
    means = np.arange(10_000.0)
    fit = jl.fit(lambda p, x: -0.5 * (x - p["a"]) ** 2, {"a": np.zeros(len(means))}, means)
    assert "... 9,980 more rows" in str(fit)
    frame = fit.to_frame()
    assert "stderr" not in frame
    assert_allclose(frame["estimate"], means, atol=1e-5)


def test_a_band_has_a_row_for_each_element():
    frame = result("band", False).to_frame()
    assert list(frame["element"]) == [0, 1, 2]
    assert_allclose(frame["upper"], (5 + Z / 2) * TIMES)


def test_curves_contours_and_surfaces_keep_values_and_statistics_together():
    curve, contour, surface = (result(kind, False).to_frame() for kind in ("profile", "contour", "surface"))
    assert_allclose(curve["statistic"], 4 * (curve["value"] + 5) ** 2, atol=1e-6)
    assert_allclose(curve[f"params.{AWKWARD}"], curve["value"], atol=1e-6)
    assert len(surface) == 12
    for frame in (contour, surface):
        assert_allclose(
            frame["statistic"], 4 * (frame["value_a"] - 5) ** 2 + 4 * (frame["value_b"] + 5) ** 2, atol=1e-5
        )
        assert_allclose(frame["params.mu"], frame["value_a"], atol=1e-6)


def test_null_values_may_differ_by_data_set_or_by_element():
    test = result("test", True)
    assert list(replace(test, null={"mu": np.array([1.0, 2.0, 3.0])}).to_frame()["null.mu"]) == [1, 2, 3]
    frame = replace(test, null={"beta": np.array([1.0, 2.0, 3.0])}, restrictions=3).to_frame()
    assert list(frame["null.beta[1]"]) == [2, 2, 2]


def test_monte_carlo_errors_are_columns_only_when_there_are_some():
    assert "error" not in result("test", False).to_frame()
    row = replace(result("test", False), draws=2000, error=0.0047, failed=3).to_frame().iloc[0]
    assert (row["draws"], row["error"], row["failed"]) == (2000, 0.0047, 3)
    limit = replace(result("limit", False), draws=500, error=0.12, failed=0).to_frame()
    assert_allclose(limit["error"], [0.12] + [np.nan] * 5)


@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_group_keys_keep_their_values_and_never_replace_a_column(backend, monkeypatch):
    fit, days = result("fit", True), np.arange("2024-01-01", "2024-01-04", dtype="datetime64[D]")
    monkeypatch.setattr(jl.Fit, "groups", {"status": np.array([7, 8, 9]), "day": days})
    frame = fit.to_frame(backend=backend)
    assert list(frame["group_status"]) == [7, 7, 8, 8, 9, 9]
    assert frame["status"][0] == "OK"
    assert frame["day"][2] == (datetime.datetime if backend == "pandas" else datetime.date)(2024, 1, 2)


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="'pandas', 'polars', 'pyarrow'"):
        result("fit", False).to_frame(backend="excel")
