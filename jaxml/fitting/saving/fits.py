"""`jaxml.save` and `jaxml.load`."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxml.adapters import Adapter
from jaxml.core.leaves import paths
from jaxml.core.packing import pack
from jaxml.core.precision import precision
from jaxml.core.pytree import PyTree
from jaxml.fitting.freezing import Held
from jaxml.fitting.result import Fit, solver_name
from jaxml.fitting.saving import archive
from jaxml.fitting.saving.fingerprint import differing_part, fingerprint
from jaxml.fitting.saving.values import Unsavable, decode, encode
from jaxml.objective import Objective
from jaxml.solvers.problem import Problem
from jaxml.solvers.status import Status

_PLAIN = (
    "value",
    "steps",
    "gap",
    "history",
    "classes",
    "columns",
    "total_weight",
    "validation_history",
)


@dataclass(frozen=True)
class UnsavedSolver:
    """Stands for a solver that held code."""

    saved_name: str
    batch_size: int | None


def save(fit: Fit, path: archive.Where) -> None:
    """Write a fit to a file, atomically. The file holds numbers and names, and no code."""
    if not isinstance(fit, Fit):
        raise TypeError(f"save takes the result of jaxml.fit, not a {type(fit).__name__}")
    J, structure, arrays = fit.objective, fit._structure, list[np.ndarray]()
    if structure.is_stale():
        raise ValueError("a value that the objective's functions read has changed since the fit")
    example = jax.tree.map(
        lambda leaf: np.zeros((1, *leaf.shape), getattr(leaf, "dtype", structure.dtype)),
        (structure.x, structure.y),
        is_leaf=lambda node: hasattr(node, "shape"),
    )
    fixed = fit._held and [leaf is not None for leaf in fit._held.leaves]
    with precision(structure.dtype):
        problem, params, _ = _problem(J, fit.params, fixed, example)
        marks = fingerprint(problem, params)
    values = {name: getattr(fit, name) for name in _PLAIN} | {
        "status": fit.status.name,
        "leaves": jax.tree.leaves(fit.params),
        "paths": paths(fit.params),
        "fixed": fixed,
        "example": example,
        "fingerprint": marks,
        "solver_name": solver_name(fit.solver),
        "batch_size": getattr(fit.solver, "batch_size", None),
    }
    content = {}
    for name, value in values.items():
        try:
            content[name] = encode(value, arrays)
        except Unsavable as error:
            raise TypeError(f"in the fit's {name}, {error}") from None
    optional = {
        "tree": jax.tree.map(lambda _: 0, fit.params),
        "objective": (J.model, J.loss, J.penalty),
        "solver": fit.solver,
    }
    for name, value in optional.items():
        try:
            content[name] = encode(value, longer := list(arrays))
            arrays = longer
        except Unsavable:
            content[name] = None
    archive.write(path, "fit", content, arrays)


def load(path: archive.Where, objective: Objective | None = None, *, init: PyTree = None) -> Fit:
    """Read a fit. No code in the file can run.

    Args:
        objective: Needed if the fit's had functions of your own. It is checked against the file.
        init: Needed if the parameters were in a class of your own, to give them that form again.
    """
    content, arrays = archive.read(path, "fit")
    with archive.as_damage(path):
        saved = {name: decode(value, arrays) for name, value in content.items()}
        plain, status = {name: saved[name] for name in _PLAIN}, Status[saved["status"]]
        own = saved["objective"] and Objective(*saved["objective"])
        solver: Any = saved["solver"] or UnsavedSolver(saved["solver_name"], saved["batch_size"])
        dtype, example = saved["leaves"][0].dtype, saved["example"]
    if objective is not None and not isinstance(objective, Objective):
        raise TypeError(f"objective must be a jaxml.Objective, not a {type(objective).__name__}")
    if (J := objective or own) is None:
        raise ValueError(
            f"{path} was fitted with functions of your own: call jaxml.load(path, objective)"
        )
    with precision(dtype):
        params = _params(saved, J, init)
        try:
            problem, free, held = _problem(J, params, saved["fixed"], example)
            part = differing_part(saved["fingerprint"], fingerprint(problem, free))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"this objective does not suit the parameters in {path}: {error}"
            ) from error
    if part is not None and objective is not None:
        raise ValueError(f"this objective's {part} is not the one with which {path} was fitted")
    return Fit(
        params,
        status=status,
        objective=J,
        solver=solver,
        _structure=problem.structure,
        _held=held,
        **plain,
    )


def _params(saved: dict[str, Any], J: Objective, init: PyTree) -> PyTree:
    if saved["tree"] is not None:
        form = saved["tree"]
    elif init is not None:
        form = init
    elif isinstance(J.model, Adapter):
        form = J.model.start(jax.tree.map(lambda leaf: leaf[0], saved["example"][0]))
    else:
        raise ValueError(
            "the parameters were in a class of your own: pass init=, as the fit had it"
        )
    if paths(form) != saved["paths"]:
        raise ValueError(f"the saved parameters are {saved['paths']}, not {paths(form)}")
    return jax.tree.unflatten(jax.tree.structure(form), saved["leaves"])


def _problem(J: Objective, params: PyTree, fixed: Any, example: Any) -> tuple[Problem, Any, Any]:
    """On one row, in the free parameters; those as a vector; and the others."""
    held = Held.of(params, jax.tree.unflatten(jax.tree.structure(params), fixed)) if fixed else None
    free, params = (J, params) if held is None else (held.objective(J), held.free(params))
    return Problem.of(free, params, example[0], example[1], None), pack(params), held
