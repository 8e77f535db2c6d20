"""Libraries that only some features need."""

import importlib
from types import ModuleType

_EXTRAS = {
    "cloudpickle": "distributed",
    "matplotlib": "plot",
    "numpyro": "numpyro",
    "pandas": "pandas",
    "pyhf": "pyhf",
}


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it: `require("matplotlib.pyplot", "Plotting")`."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # A library that is installed but broken must keep its own error.
        if (error.name or "").partition(".")[0] != package:
            raise
        extra = f", or `pip install '.[{_EXTRAS[package]}]'` in a checkout of jaxlik" if package in _EXTRAS else ""
        raise ModuleNotFoundError(
            f"{purpose} needs {package}, which is not installed. Run `pip install {package}`{extra}.", name=package
        ) from None
