"""A HistFactory model: pyhf gives the expected data, and each entry of the data vector is one term."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pyhf
from jax.scipy.stats import norm

from jaxlik.adapters.counts import count_logpmf, draw_counts
from jaxlik.interface.fit import Fit
from jaxlik.interface.model import Model


class PyhfModel(Model):
    """What pyhf fixes is fixed in every fit, at pyhf's start unless `fixed=` gives another value."""

    def __init__(self, pdf: Any):
        likelihood, config = Likelihood(pdf), pdf.config
        starts, limits = np.array(config.suggested_init(), float), np.array(config.suggested_bounds(), float)
        labels = config.par_names  # a scalar's label is its bare name
        init = {name: starts[config.par_slice(name)].reshape(() if name in labels else -1) for name in config.par_order}
        # pyhf also lets equal bounds hold a parameter.
        held = np.array(config.suggested_fixed()) | (limits[:, 0] == limits[:, 1])
        self._fixed = {label: start for label, start, holds in zip(labels, starts, held) if holds}
        super().__init__(
            likelihood.terms,
            init,
            bounds={label: (low, high) for label, (low, high) in zip(labels, limits) if low != high},
            simulate=likelihood.simulate,
            expected_data=likelihood.asimov,
        )

    def fit(self, data: Any = None, **options: Any) -> Fit:
        if data is None:
            raise TypeError("A pyhf model needs its data: pass `workspace.data(model)`.")
        return super().fit(data, **self._with_fixed(options))

    def fit_batch(self, data: Any, **options: Any) -> Fit:
        return super().fit_batch(data, **self._with_fixed(options))

    def _with_fixed(self, options: dict[str, Any]) -> dict[str, Any]:
        given = options.get("fixed") or {}
        # An element's label would override the user's value for its whole array.
        kept = {label: value for label, value in self._fixed.items() if label.rpartition("[")[0] not in given}
        return options | {"fixed": {**kept, **given}}


class Likelihood:
    """Poisson counts, then auxiliary measurements that are Poisson or normal."""

    def __init__(self, pdf: Any):
        if not isinstance(pdf, pyhf.Model):
            raise TypeError(
                f"`from_pyhf` takes a pyhf.Model, not {type(pdf).__name__}. A workspace gives one with `.model()`."
            )
        if pdf.batch_size is not None:
            raise ValueError("Build the pyhf model without `batch_size`, and fit many data sets with `fit_batch`.")
        _require_jax_backend(pdf)
        self.pdf, config = pdf, pdf.config
        widths = [np.nan] * config.nmaindata
        for paramset in map(config.param_set, config.auxdata_order):
            widths += paramset.width() if paramset.pdf_type == "normal" else [np.nan] * paramset.n_parameters
        self.size = len(widths)
        self.counted, self.measured = np.flatnonzero(np.isnan(widths)), np.flatnonzero(~np.isnan(widths))
        self.widths = np.array(widths)[self.measured]

    def expected(self, params: Mapping[str, Any], data: Any = None) -> Any:
        _require_jax_backend(self.pdf)
        return self.pdf.expected_data(jnp.concatenate([jnp.ravel(params[name]) for name in self.pdf.config.par_order]))

    def asimov(self, params: Mapping[str, Any], data: Any = None) -> Any:
        """The mean of the toys, in which a bin with a negative rate is empty."""
        mean = self.expected(params)
        return self._in_order(jnp.where(mean < 0, 0.0, mean)[self.counted], mean[self.measured])

    def terms(self, params: Mapping[str, Any], data: Any) -> Any:
        if getattr(data, "shape", None) != (self.size,):
            config = self.pdf.config
            raise ValueError(
                f"This pyhf model's data is one vector of {config.nmaindata} counts and then {config.nauxdata} "
                f"auxiliary values, not {getattr(data, 'shape', type(data).__name__)}. "
                "Pass `workspace.data(model)`, or `[*counts, *model.config.auxdata]`."
            )
        mean = self.expected(params)
        return self._in_order(
            count_logpmf(data[self.counted], mean[self.counted]),
            norm.logpdf(data[self.measured], mean[self.measured], self.widths),
        )

    def simulate(self, key: Any, params: Mapping[str, Any], data: Any = None) -> Any:
        """The auxiliary data is drawn too, as in pyhf's own toys."""
        mean, (first, second) = self.expected(params), jax.random.split(key)
        noise = self.widths * jax.random.normal(second, self.widths.shape)
        return self._in_order(draw_counts(first, mean[self.counted]), mean[self.measured] + noise)

    def _in_order(self, counted: Any, measured: Any) -> Any:
        return jnp.concatenate([counted, measured])[np.argsort(np.concatenate([self.counted, self.measured]))]


def _require_jax_backend(pdf: Any) -> None:
    backend, _ = pyhf.get_backend()
    if backend.name != "jax" or backend.precision != "64b":
        raise RuntimeError(
            f"pyhf is on its {backend.name} backend ({backend.precision}). Call `pyhf.set_backend('jax')` first, "
            "in every process that uses the model. jaxlik leaves that to you, because the setting is global."
        )
    if pdf.nominal_rates.dtype != np.float64:
        raise RuntimeError(
            "pyhf has cut this model to float32, because JAX's x64 mode was off. Call "
            "`jax.config.update('jax_enable_x64', True)`, then build the pyhf model again."
        )
