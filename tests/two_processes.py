"""One of two processes. It checks what both find against what it finds alone with all rows."""

import sys

import jax
import numpy as np
import pytest

import jaxml
from jaxml import estimators, losses
from tests.helpers import linear, sample


def main(address, count, rank):
    jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)
    X, y = sample(losses.Softmax(), 5003, 40)
    order = np.argsort(y, kind="stable")  # so that the first process lacks a class
    X, y, devices = X[order], np.array(list("abc"))[y[order]], jax.devices()
    own = [slice(0, 2100), slice(2100, None)][rank]

    J = linear(losses.Softmax(), 1.0)
    alone = jaxml.fit(J, X, y)
    with pytest.warns(jaxml.ConvergenceWarning):
        jaxml.fit(J, X[own], y[own], devices=devices, checkpoint="run", max_steps=2)
    both = jaxml.fit(J, X[own], y[own], devices=devices, checkpoint="run")
    assert both.value == pytest.approx(alone.value, rel=1e-6) and both.total_weight == len(X)
    assert np.mean(both.predict(X) == alone.predict(X)) > 0.999

    def search(rows, **options):
        make, grid = lambda lam: linear(losses.Logistic(), lam), {"lam": [1.0, 1000.0]}
        return jaxml.cross_validate(make, X[rows], y[rows] == "b", grid, cv=3, **options).scores

    np.testing.assert_allclose(search(own, devices=devices), search(slice(None)), rtol=1e-4)

    alone = estimators.KMeans(4, random_state=0).fit(X)
    both = estimators.KMeans(4, random_state=0).fit(X[own], devices=devices)
    assert (
        both.inertia_ == pytest.approx(alone.inertia_)
        and (both.labels_ == alone.labels_[own]).all()
    )

    with pytest.raises(ValueError, match=r"in process 1: .*X\[0, 0\] is nan"):
        jaxml.fit(J, X[own] * [1, np.nan][rank], y[own], devices=devices)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
