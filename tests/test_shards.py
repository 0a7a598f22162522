"""Rows on two devices, and in two processes, against one device."""

import math
import os
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jaxml
from jaxml import estimators, losses, models, penalties, solvers
from jaxml.core.precision import precision
from jaxml.fitting.data import Data
from jaxml.fitting.task import Task
from jaxml.solvers import driver, verdict
from jaxml.solvers.choice import plan
from tests.helpers import Reference, linear, sample

TWO = jax.devices("cpu")[:2]


def test_two_devices_reach_the_optimum_with_an_odd_number_of_rows():
    X, y = sample(losses.Softmax(), 3001, 40)
    fit = jaxml.fit(linear(losses.Softmax(), 1.0), X, y, devices=TWO)
    assert Reference(losses.Softmax(), X, y, 1.0).gap(fit) < 1e-6


def test_a_sharded_array_is_fitted_where_it_lies():
    X, y = sample(losses.Squared())
    sharded = jax.device_put(
        X.astype(np.float32), NamedSharding(Mesh(TWO, ("any",)), PartitionSpec("any"))
    )
    assert Data.read(linear(losses.Squared()), sharded, y, None).shards.edges == (0, 100, 200)
    assert (
        Reference(losses.Squared(), X, y).gap(jaxml.fit(linear(losses.Squared()), sharded, y))
        < 1e-6
    )


def test_k_means_on_two_devices():
    X, weight = sample(losses.Squared(), 301, 6)[0], np.arange(301) % 3
    one, two = (
        estimators.KMeans(5, random_state=0).fit(X, None, weight, devices=d) for d in (None, TWO)
    )
    np.testing.assert_allclose(two.cluster_centers_, one.cluster_centers_)
    np.testing.assert_array_equal(two.labels_, one.labels_)


@pytest.mark.scale
@pytest.mark.parametrize(
    "loss, penalty, solver",
    [
        (losses.Softmax(), penalties.L2(1.0), None),
        (losses.Logistic(), penalties.L1(10.0), None),
        (losses.Quantile(), None, None),
        (losses.Softmax(), None, solvers.Adam(batch_size=2048)),
    ],
)
def test_only_parameters_and_curvature_cross_devices(loss, penalty, solver):
    X, y = sample(loss, 100_001, 20)
    J = jaxml.Objective(models.Linear(), loss, penalty)
    task = Task.of(J, Data.read(J, X, y, None, devices=TWO), None)
    with precision(X.dtype):
        job = plan(task.on_device(), solver, None, None)
        run = jax.jit(driver.start)(job, task.init)
        stages = [lambda job, run: driver.advance(job, run, 10), verdict.estimate]
        stages += [verdict.certify] * (penalty == penalties.L2(1.0))
        text = "".join(jax.jit(stage).lower(job, run).compile().as_text() for stage in stages)
    crossing = re.findall(
        r"= (.*) (?:all-\w+|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\(", text
    )
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(crossing))
    sizes = [math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes]
    assert sizes and max(sizes) <= len(task.init) ** 2
    if solver is None:
        assert jaxml.fit(J, X, y, devices=TWO).value == pytest.approx(
            jaxml.fit(J, X, y).value, rel=2e-6
        )


@pytest.mark.scale
@pytest.mark.parametrize("script", ["tests/two_processes.py", "examples/many_hosts.py"])
def test_two_processes_each_with_its_own_rows(script, tmp_path, pytestconfig):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command, root = (
        [sys.executable, pytestconfig.rootpath / script, address, "2"],
        str(pytestconfig.rootpath),
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": root}}
    runs = [subprocess.Popen([*command, str(rank)], **options) for rank in range(2)]
    try:
        assert [run.wait(400) for run in runs] == [0, 0]
    finally:
        for run in runs:
            run.kill()
