"""What every result can do."""

from typing import Any


class Result:
    """Prints as a table, shows in a notebook, becomes a data frame and, where a picture helps, plots itself.

    The work is done in `jaxlik.display`, which is loaded on first use.
    """

    def __repr__(self) -> str:
        from jaxlik import display

        return display.as_text(self)

    def _repr_html_(self) -> str:
        from jaxlik import display

        return display.as_html(self)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """A tidy table with every number in full, and statuses as words.

        A batch starts with the column `data_set`, and then the keys that it was grouped by. A selection
        from a batch without groups has `original_data_set` instead: the position in the whole batch.

        Args:
            backend: `"pandas"`, `"polars"` or `"pyarrow"`.
        """
        from jaxlik import display

        return display.as_frame(self, backend)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on the Matplotlib axes `ax`, by default those of a new figure, and return them.

        A plot of several panels takes and returns an array of axes. The manual's page on results
        lists the options of each kind of result.
        """
        from jaxlik import display

        return display.plot(self, ax, **options)
