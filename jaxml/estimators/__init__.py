"""scikit-learn estimators. They are thin: the numerics live in the layers below."""

from jaxml.estimators.bayesian import BayesianRidge

__all__ = ["BayesianRidge"]
