"""scikit-learn estimators. They are thin: the numerics live in the layers below."""

from jaxml.estimators.bayesian import BayesianRidge
from jaxml.estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from jaxml.estimators.forecasting import Forecaster
from jaxml.estimators.kernel import KernelLogisticRegression, KernelRidge
from jaxml.estimators.linear import ElasticNet, Lasso, LinearRegression, Ridge
from jaxml.estimators.logistic import LogisticRegression
from jaxml.estimators.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from jaxml.estimators.neighbours import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
)
from jaxml.estimators.networks import MLPClassifier, MLPRegressor
from jaxml.estimators.objective import Classifier, Regressor
from jaxml.estimators.perceptron import Perceptron
from jaxml.estimators.searches import LassoCV, LogisticRegressionCV, RidgeCV
from jaxml.estimators.shapes import ShapeContextClassifier
from jaxml.estimators.transformers import Nystroem, PolynomialFeatures, RBFFeatures

__all__ = [
    "BayesianRidge",
    "BernoulliNB",
    "CategoricalNB",
    "Classifier",
    "ElasticNet",
    "Forecaster",
    "GaussianNB",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KernelLogisticRegression",
    "KernelRidge",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MultinomialNB",
    "Nystroem",
    "Perceptron",
    "PolynomialFeatures",
    "QuadraticDiscriminantAnalysis",
    "RBFFeatures",
    "Regressor",
    "Ridge",
    "RidgeCV",
    "ShapeContextClassifier",
]
