"""The scopes that decide how many digits JAX works with."""

from typing import Any

import jax
import numpy as np


def precision(dtype: np.dtype) -> Any:
    """The scope for work in `dtype`. Outside it JAX would round float64, or promote float32."""
    return jax.enable_x64(dtype == np.float64)


def full_products() -> Any:
    """GPUs and TPUs multiply matrices with fewer digits by default."""
    return jax.default_matmul_precision("highest")
