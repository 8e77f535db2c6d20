"""What every result can do."""

from typing import Any, ClassVar, Protocol


class Display(Protocol):
    """What shows results. It must know each kind of them, so they cannot import it."""

    def as_text(self, result: "Result") -> str: ...
    def as_html(self, result: "Result") -> str: ...
    def as_frame(self, result: "Result", backend: str) -> Any: ...
    def plot(self, result: "Result", ax: Any, **options: Any) -> Any: ...


class Result:
    """Prints as a table, shows in a notebook, becomes a data frame and, where a picture helps, plots itself."""

    _display: ClassVar[Display]  # `jaxlik.display`, set when the package is imported

    def __repr__(self) -> str:
        return self._display.as_text(self)

    def _repr_html_(self) -> str:
        return self._display.as_html(self)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """A tidy table with every number in full, and statuses as words.

        A batch starts with the column `data_set`, and then the keys that it was grouped by. A selection
        from a batch without groups has `original_data_set` instead: the position in the whole batch.

        Args:
            backend: `"pandas"`, `"polars"` or `"pyarrow"`.
        """
        return self._display.as_frame(self, backend)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on the Matplotlib axes `ax`, by default those of a new figure, and return them.

        A plot of several panels takes and returns an array of axes. The manual's page on results
        lists the options of each kind of result.
        """
        return self._display.plot(self, ax, **options)
