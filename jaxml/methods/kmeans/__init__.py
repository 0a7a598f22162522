"""k-means: the centres μ that minimise J = Σₙ weightₙ · minₖ ‖xₙ − μₖ‖²."""

from jaxml.methods.kmeans.as_objective import Lloyd, objective
from jaxml.methods.kmeans.assignment import nearest_centres, squared_distances
from jaxml.methods.kmeans.clustering import Clustering, lloyd, minibatches, settled
from jaxml.methods.kmeans.points import Points

__all__ = [
    "Clustering",
    "Lloyd",
    "Points",
    "lloyd",
    "minibatches",
    "nearest_centres",
    "objective",
    "settled",
    "squared_distances",
]
