"""Flax and Equinox modules as models. Each sees one example, and brings its own parameters.

Neither library is a dependency: a module can only exist once its library has been imported.
"""

import sys
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array

from jaxml.core.code import accepted
from jaxml.core.pytree import PyTree


class Adapter:
    def start(self, x: PyTree) -> PyTree:
        """The starting parameters, given one example."""
        raise NotImplementedError


def adapt(model: Any) -> Any:
    for library, adapter in ("flax.linen", Linen), ("flax.nnx", NNX), ("equinox", Equinox):
        if library in sys.modules and isinstance(model, sys.modules[library].Module):
            return adapter(model)
    return model


def _mode(module: Any, key: Array | None) -> dict[str, bool]:
    """The flags by which Flax modules are usually told that they are being trained."""
    is_training = key is not None
    return accepted(
        module.__call__, train=is_training, training=is_training, deterministic=not is_training
    )


@dataclass(frozen=True)
class Linen(Adapter):
    """The parameters are the variables that `module.init` gives."""

    module: Any

    def start(self, x: PyTree) -> PyTree:
        variables = self.module.init(jax.random.key(0), x, **_mode(self.module, None))
        if state := [name for name in variables if name != "params"]:
            raise ValueError(
                f"the module keeps the state {state}, but a model is a pure function of one "
                "example: use LayerNorm or GroupNorm in place of BatchNorm"
            )
        return variables

    def __call__(self, params: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        keys = None if key is None else {"dropout": key}
        return self.module.apply(params, x, rngs=keys, **_mode(self.module, key))


class NNX(Adapter):
    """The parameters are the module's `nnx.Param`s, which `nnx.update` puts back."""

    def __init__(self, module: Any) -> None:
        from flax import nnx

        if any(isinstance(part, nnx.BatchNorm) for _, part in nnx.iter_graph(module)):
            raise ValueError("a model sees one example: use LayerNorm in place of BatchNorm")
        parts: Any = nnx.split(nnx.clone(module), nnx.Param, ...)
        self._graph, self._params, self._rest = parts

    def start(self, x: PyTree) -> PyTree:
        return self._params

    def __call__(self, params: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        from flax import nnx

        module = nnx.merge(self._graph, params, self._rest, copy=True)
        if key is None:
            module.eval()
        else:
            module.train()
            streams = [part for _, part in nnx.iter_graph(module) if isinstance(part, nnx.RngKey)]
            for index, stream in enumerate(streams):
                stream.set_value(jax.random.fold_in(key, index))
        return module(x, **_mode(module, key))


class Equinox(Adapter):
    """The parameters are the module's float arrays, which `eqx.combine` puts back."""

    def __init__(self, module: Any) -> None:
        import equinox as eqx

        self._params, self._rest = eqx.partition(module, eqx.is_inexact_array)

    def start(self, x: PyTree) -> PyTree:
        return self._params

    def __call__(self, params: PyTree, x: PyTree, key: Array | None = None) -> PyTree:
        import equinox as eqx

        module = eqx.nn.inference_mode(eqx.combine(params, self._rest), key is None)
        return module(x, **accepted(module.__call__, key=key))
