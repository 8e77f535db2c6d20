"""Take some lanes out of NumPy arrays, and put them back."""

from typing import Any

import jax
import numpy as np


def take(tree: Any, lanes: Any) -> Any:
    """Some lanes of each array. An array with one lane is shared, and stays as it is."""
    return jax.tree.map(lambda leaf: leaf if leaf.shape[-1] == 1 else leaf[..., lanes], tree)


def put(whole: np.ndarray, lanes: Any, new: np.ndarray) -> np.ndarray:
    """With some lanes replaced: in place if the array owns its memory and can hold them, else in a copy."""
    whole = whole.astype(np.result_type(whole, new), copy=not whole.flags.owndata)
    whole[..., lanes] = new
    return whole


def join(trees: list[Any]) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *trees)
