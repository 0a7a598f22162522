"""scikit-learn estimators. They are thin: the numerics live in the layers below."""

from jaxml.estimators.bayesian import BayesianRidge
from jaxml.estimators.clusters import KMeans, MiniBatchKMeans
from jaxml.estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from jaxml.estimators.forecasting import Forecaster
from jaxml.estimators.generative import GenerativeClassifier
from jaxml.estimators.kernel import KernelLogisticRegression, KernelRidge
from jaxml.estimators.kernel_density import KernelDensity
from jaxml.estimators.linear import ElasticNet, Lasso, LinearRegression, Ridge
from jaxml.estimators.logistic import LogisticRegression
from jaxml.estimators.mixtures import CategoricalMixture, GaussianMixture
from jaxml.estimators.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from jaxml.estimators.neighbours import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)
from jaxml.estimators.networks import MLPClassifier, MLPRegressor
from jaxml.estimators.objective import Classifier, Regressor
from jaxml.estimators.outliers import (
    DensityOutlierDetector,
    LocalOutlierFactor,
    NeighborsOutlierDetector,
    ReconstructionOutlierDetector,
)
from jaxml.estimators.pca import PCA
from jaxml.estimators.perceptron import Perceptron
from jaxml.estimators.quantisers import ProductQuantizer, VectorQuantizer
from jaxml.estimators.rules import AssociationRules
from jaxml.estimators.searches import LassoCV, LogisticRegressionCV, RidgeCV
from jaxml.estimators.shapes import ShapeContextClassifier
from jaxml.estimators.transformers import Nystroem, PolynomialFeatures, RBFFeatures

__all__ = [
    "PCA",
    "AssociationRules",
    "BayesianRidge",
    "BernoulliNB",
    "CategoricalMixture",
    "CategoricalNB",
    "Classifier",
    "DensityOutlierDetector",
    "ElasticNet",
    "Forecaster",
    "GaussianMixture",
    "GaussianNB",
    "GenerativeClassifier",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KernelDensity",
    "KernelLogisticRegression",
    "KernelRidge",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LocalOutlierFactor",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MiniBatchKMeans",
    "MultinomialNB",
    "NearestNeighbors",
    "NeighborsOutlierDetector",
    "Nystroem",
    "Perceptron",
    "PolynomialFeatures",
    "ProductQuantizer",
    "QuadraticDiscriminantAnalysis",
    "RBFFeatures",
    "ReconstructionOutlierDetector",
    "Regressor",
    "Ridge",
    "RidgeCV",
    "ShapeContextClassifier",
    "VectorQuantizer",
]
