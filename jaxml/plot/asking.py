"""Predictions on a grid, from a `Fit`, a posterior or any estimator."""

from typing import Any

import narwhals as nw
import numpy as np

from jaxml.fitting.inputs import column_names
from jaxml.fitting.result import Fit
from jaxml.inference.intervals import Prediction
from jaxml.inference.posterior import Posterior


def like(X: Any, points: np.ndarray, model: Any) -> Any:
    """Rows of `points`, in the form in which the model knows X."""
    names = column_names(X) or tuple(getattr(model, "feature_names_in_", ()))
    if names and hasattr(X, "__array__") and not isinstance(X, np.ndarray):
        columns = dict(zip(names, points.T, strict=True))
        return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()
    return points if hasattr(model, "get_params") else points.reshape(-1, *np.shape(X)[1:])


def classes_of(model: Any) -> np.ndarray | None:
    model = model.fit if isinstance(model, Posterior) else model
    return model.classes if isinstance(model, Fit) else getattr(model, "classes_", None)


def has_proba(model: Any) -> bool:
    model = model.fit if isinstance(model, Posterior) else model
    if isinstance(model, Fit):
        return model.objective.loss.has_proba
    return hasattr(model, "predict_proba")


def predicted(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A column for each output, and None; or each class's probability, and the classes.

    A classifier without probabilities gives 0 or 1.
    """
    classes = classes_of(model)
    if has_proba(model):
        chances = np.asarray(model.predict_proba(X), float)
        return chances, np.arange(chances.shape[1]) if classes is None else classes
    values = (model.fit if isinstance(model, Posterior) else model).predict(X)
    values = np.reshape(values.mean if isinstance(values, Prediction) else values, (len(X), -1))
    return (values, None) if classes is None else ((values == classes).astype(float), classes)
