"""One fit on several hosts. On each, run: python many_hosts.py host0:1234 HOSTS INDEX"""

import sys

import jax
import numpy as np

import jaxml
from jaxml import losses, models, penalties

address, hosts, index = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(address, hosts, index, coordinator_bind_address=address)

# Each host loads only its own rows, of any number.
random = np.random.default_rng(index)
X = random.normal(size=(5000 + 777 * index, 3))
y = X @ [1, 2, 3] + random.logistic(size=len(X)) > 0

J = jaxml.Objective(models.Linear(), losses.Logistic(), penalties.L2(1.0))
fit = jaxml.fit(J, X, y, devices=jax.devices())
print(f"host {index}: {fit} on {fit.total_weight:.0f} rows")
assert np.allclose(fit.params["weights"], [1, 2, 3], atol=0.2)
