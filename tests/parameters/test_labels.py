"""Parameters as pytrees: labels, names and bounds."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from core_models import LOGISTIC, X, regression
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import jaxlik as jl
from jaxlik.parameters.layout import take_apart
from jaxlik.parameters.space import Space

pytestmark = pytest.mark.quick


class Pair(NamedTuple):
    slope: float
    base: float


@dataclasses.dataclass
class Settings:
    rate: float
    kind: str


def space_of(init, bounds=None, names=None):
    layout, leaves = take_apart(init)
    return Space(layout, [leaf.shape for leaf in leaves], bounds or {}, {}, names or {})


@pytest.mark.parametrize(
    ("init", "labels"),
    [
        ({"z": 0, "a": [0, 0]}, "z a[0] a[1]"),
        (np.zeros(2), "[0] [1]"),
        ((0.0, np.zeros(1)), "[0] [1][0]"),
        ({"cov": np.eye(2)}, "cov[0,0] cov[0,1] cov[1,0] cov[1,1]"),
        ({"layer": {"w": np.zeros(2), "b": 0.0}}, "layer.w[0] layer.w[1] layer.b"),
        (Pair(1.0, 2.0), "slope base"),
        (Settings(1.0, "text"), "rate"),
    ],
)
def test_labels_come_in_the_order_written(init, labels):
    assert list(space_of(init).labels.all) == labels.split()


def test_a_bare_name_means_all_its_elements():
    labels = space_of({"b": 0, "beta": [0, 0], "layer": {"w": np.eye(2), "b": 0}}).labels
    expected = {"b": [0], "beta": [1, 2], "layer": [3, 4, 5, 6, 7], "layer.w[1, 0]": [5]}
    assert {label: labels.find(label).tolist() for label in expected} == expected


def test_names_replace_numbers_which_still_work():
    labels = space_of({"v": [0, 0], "m": np.eye(2)}, names={"v": ["x", "y"], "m": [["a", "b"], ["c", "d"]]}).labels
    assert labels.all == ("v[x]", "v[y]", "m[a,c]", "m[a,d]", "m[b,c]", "m[b,d]")
    assert labels.find("v[1]") == labels.find("v[y]") == 1


@pytest.mark.parametrize("names", [{"v": ["x"]}, {"v": ["x", "x"]}, {"w": ["x", "y"]}])
def test_names_that_do_not_match_are_refused(names):
    with pytest.raises(ValueError, match="`names"):
        space_of({"v": [0, 0]}, names=names)


def test_two_parameters_cannot_share_a_label():
    with pytest.raises(ValueError, match=r"Two parameters have the label 'a\.b'"):
        space_of({"a.b": 0, "a": {"b": 0}})


def test_bounds_on_an_element_override_those_on_its_array():
    space = space_of({"v": [1, 1, 1], "w": [1, 1]}, {"v[1]": (None, 5), "v": (0, None), "w": ([0, None], 2)})
    assert_array_equal(space.lower, [0, -inf, 0, 0, -inf])
    assert_array_equal(space.upper, [inf, 5, inf, 2, 2])


def test_named_elements_are_asked_about_by_name():
    fit = LOGISTIC.fit(regression(0, binary=True))
    assert fit.labels == list(fit.confint("beta")) == ["beta[base]", "beta[dose]", "beta[group]"]
    assert list(fit.confint(["beta[group]", "beta[0]"])) == ["beta[group]", "beta[base]"]


def test_results_are_shaped_like_init_and_in_label_order():
    def logpdf(params):
        pair, table = params["z"], params["a"]
        return -0.5 * (((pair.slope - 1) / 2) ** 2 + ((pair.base - 2) / 3) ** 2 + ((table - 3) ** 2).sum())

    fit = jl.fit(logpdf, {"z": Pair(0, 0), "a": [[0, 0]]})
    assert list(fit.params) == ["z", "a"] and isinstance(fit.stderr["z"], Pair)
    assert_allclose(fit.params["z"], [1, 2])
    assert_allclose(fit.params["a"], [[3, 3]])
    assert_allclose(fit.cov, np.diag([4, 9, 1, 1]), atol=1e-12)


def test_a_callable_module_is_parameters():
    class Scale(eqx.Module):
        weight: jnp.ndarray

        def __call__(self, x):
            return self.weight * x

    fit = jl.fit(lambda module, x: -((module(x) - 3 * x) ** 2), Scale(jnp.array(0.0)), X)
    assert fit.labels == ["weight"] and fit.params(2.0) == pytest.approx(6)
