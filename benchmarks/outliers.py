"""How well each detector ranks cardio's 176 outliers among its 1,831 rows, without their labels."""

from scipy.io import loadmat
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from benchmarks import data
from jaxml import estimators as ours

DETECTORS = [
    ours.DensityOutlierDetector(),
    ours.DensityOutlierDetector(ours.PCA(5)),
    ours.DensityOutlierDetector(ours.KernelDensity(bandwidth="cv")),
    ours.ReconstructionOutlierDetector(),
    ours.ReconstructionOutlierDetector(ours.PCA(1)),
    ours.NeighborsOutlierDetector(),
    ours.NeighborsOutlierDetector(200),
    ours.LocalOutlierFactor(),
]


def main() -> None:
    cardio = loadmat(data.folder() / "odds/cardio.mat")
    X, y = cardio["X"], cardio["y"].ravel()
    scores = {f"`{detector}`": detector.fit(X).training_scores_ for detector in DETECTORS}
    scores["scikit-learn's `LocalOutlierFactor`"] = (
        LocalOutlierFactor().fit(X).negative_outlier_factor_
    )
    scores["scikit-learn's `IsolationForest`"] = (
        IsolationForest(random_state=0).fit(X).score_samples(X)
    )
    print("| Detector | ROC AUC |\n|---|--:|")
    for name, own in scores.items():
        print(f"| {name} | {roc_auc_score(y, -own):.3f} |")


if __name__ == "__main__":
    main()
