"""A whole process that imports a library and fits logistic regression to 1000 × 20."""

import statistics
import subprocess
import sys
import tempfile
import time

_DATA = """import numpy as np
X = np.random.default_rng(0).normal(size=(1000, 20))
y = X[:, 0] + X[:, 1] ** 2 > 1
"""
_FIT = """from jaxml import losses, models, penalties
jaxml.fit(jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(1.0)), X, y)"""
SCRIPTS = {
    "scikit-learn": "from sklearn.linear_model import LogisticRegression; "
    "LogisticRegression().fit(X, y)",
    "jaxml": f"import jaxml; {_FIT}",
    "jaxml, with `cache_compilations`": f"import sys, jaxml; "
    f"jaxml.cache_compilations(sys.argv[1]); {_FIT}",
    "`import jax` alone": "import jax",
}


def main() -> None:
    times: dict[str, list[float]] = {name: [] for name in SCRIPTS}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(6):
            for name, script in SCRIPTS.items():
                began = time.perf_counter()
                subprocess.run([sys.executable, "-c", _DATA + script, folder], check=True)
                times[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    print("| Script | Seconds | Times scikit-learn's |\n|---|--:|--:|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds:.2f} | {seconds / medians['scikit-learn']:.2f} |")


if __name__ == "__main__":
    main()
