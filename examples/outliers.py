"""A tight cluster and a loose one. What counts as an outlier depends on the detector."""

import numpy as np
from matplotlib import pyplot

from jaxml import estimators, plot

random = np.random.default_rng(0)
tight, loose = 0.2 * random.normal(size=(150, 2)), random.normal(size=(150, 2)) + 4
X = np.vstack([tight, loose, [[1.2, 0.2], [0, 6], [7, 0]]])

density = estimators.GaussianMixture(2, random_state=0)
detectors = {
    "a mixture's density": estimators.DensityOutlierDetector(density, contamination=0.02),
    "distance to neighbours": estimators.NeighborsOutlierDetector(contamination=0.02),
    "local outlier factor": estimators.LocalOutlierFactor(novelty=True, contamination=0.02),
}
_, panels = pyplot.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, (name, detector) in zip(panels, detectors.items(), strict=True):
    verdicts = detector.fit(X).predict(X)
    plot.boundary(detector, X, verdicts, ax=ax).set_title(name)
    assert (verdicts[-2:] == -1).all()
pyplot.show()
assert verdicts[-3] == -1  # near the tight cluster, but far by its standards
