import io
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml import features, losses, models, penalties, solvers
from jaxml.fitting.saving import values
from tests.helpers import linear, quietly, sample

FORMAT_1 = Path(__file__).parent / "fixtures/format1.jaxml"
X, y = sample(losses.Softmax())
FRAME, LABELS = (
    pd.DataFrame(X, columns=["a", "b", "é"]),
    pd.Series(["x", "y", "z"], dtype=object)[y],
)


def test_a_file_of_format_1_opens_whole():
    fit = jaxml.load(FORMAT_1)
    penalty = penalties.L2(2.0) + penalties.L1(0.5)
    assert fit.objective == jaxml.Objective(models.Linear(), losses.Softmax(), penalty)
    assert fit.converged and fit.columns == ("a", "b", "é") and fit.total_weight == 200
    assert (
        fit.value
        == fit.history[-1]
        == pytest.approx(float(fit.objective(fit.params, X, y)), rel=1e-5)
    )
    likeliest = (X @ fit.params["weights"] + fit.params["bias"]).argmax(1)
    assert fit.predict(FRAME[["é", "a", "b"]]).tolist() == ["xyz"[k] for k in likeliest]


def test_the_parts_have_the_fields_of_format_1():
    known = json.loads((FORMAT_1.parent / "format1_parts.json").read_text())
    assert {name: list(values.PARTS[name].__dataclass_fields__) for name in known} == known


def test_built_in_parts_come_back_whole(tmp_path):
    model = models.Linear(basis=features.Gaussian(X[:4], 2.0))
    penalty = penalties.GroupLasso(0.1, [0, 0, 1, 1]) + penalties.Bounds(-5.0, np.inf, on="bias")
    for J, options in [
        (jaxml.Objective(model, losses.Softmax(), penalty), {"max_steps": 0}),
        (
            jaxml.Objective(models.MLP(4, activation=jnp.tanh), losses.Softmax()),
            {"solver": solvers.Adam(batch_size=50), "fixed": "0", "validation": (FRAME, LABELS)},
        ),
    ]:
        fit = quietly(J, FRAME, LABELS, **options)
        jaxml.save(fit, tmp_path / "fit")
        back = jaxml.load(tmp_path / "fit")
        assert (
            repr(back.objective) == repr(J)
            and back.summary() == fit.summary()
            and back.solver == fit.solver
        )
        np.testing.assert_equal(vars(back) | dict.fromkeys(CODE), vars(fit) | dict.fromkeys(CODE))
        np.testing.assert_array_equal(back.predict_proba(FRAME), fit.predict_proba(FRAME))
    assert os.listdir(tmp_path) == ["fit"]


CODE = "objective", "_structure", "_held"


class Line(NamedTuple):
    slope: np.ndarray
    offset: float


def own(lam=1.0, power=2, bend=lambda x: x):
    return jaxml.Objective(
        lambda p, x: bend(x) @ p.slope + p.offset,
        lambda f, y: (f - y) ** power,
        lambda p: lam * p.slope @ p.slope,
    )


def test_own_functions_are_asked_for_and_checked(tmp_path):
    J, init, path = own(), Line(np.zeros(3), 0.0), tmp_path / "fit"
    fit = jaxml.fit(J, X, y, init=init)
    jaxml.save(fit, path)
    np.testing.assert_array_equal(jaxml.load(path, own(), init=init).predict(X), fit.predict(X))
    for objective, form, message in [
        (None, init, "functions of your own"),
        (J, None, "pass init="),
        (own(lam=1.01), init, "penalty is not the one"),
        (own(bend=jnp.abs), init, "model is not the one"),
        (own(power=4), init, "loss is not the one"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxml.load(path, objective, init=form)


def rewritten(name, change):
    buffer = io.BytesIO()
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return buffer.getvalue()


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    whole, pickled, path = FORMAT_1.read_bytes(), io.BytesIO(), tmp_path / "file"
    np.save(pickled, np.array([print], object))
    at = whole.index(jaxml.load(FORMAT_1).params["weights"].tobytes())
    for content, message in [
        (b"", "no jaxml file"),
        (whole[:-40], "damaged"),
        (whole[:at] + b"!" + whole[at + 1 :], "checksum"),
        (rewritten("0.npy", lambda _: pickled.getvalue()), "allow_pickle"),
        (
            rewritten("jaxml.json", lambda text: text.replace(b"models.Linear", b"os.system")),
            "damaged",
        ),
        (
            rewritten("jaxml.json", lambda text: text.replace(b'"format": 1', b'"format": 2')),
            "newer format 2",
        ),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            jaxml.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = jaxml.load(FORMAT_1), tmp_path / "fit"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        jaxml.save(fit, path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["fit"]


def test_a_checkpoint_resumes_exactly_and_refuses_another_job(tmp_path):
    J, path = linear(losses.Softmax(), 1.0), tmp_path / "run"
    options = {"solver": solvers.Adam(0.01, batch_size=32), "max_steps": 8, "checkpoint": path}
    whole = jaxml.fit(J, X, y, **options | {"checkpoint": tmp_path / "other"})
    jaxml.fit(J, X, y, **options | {"max_steps": 3})
    resumed = jaxml.fit(J, X, y, **options)
    np.testing.assert_equal((resumed.params, resumed.history), (whole.params, whole.history))
    before, changed = path.read_bytes(), X.copy()
    changed[117, 1] += 1e-9
    for data, more, message in [
        ((J, changed, y), {}, "other data"),
        ((linear(losses.Softmax(), 1.001), X, y), {}, "another objective"),
        ((linear(losses.SquaredHinge(), 1.0), X, y), {}, "another objective"),
        ((J, X, y), {"solver": solvers.Adam(0.01, batch_size=16)}, "another solver"),
        ((J, X, y), {"max_steps": 3}, "more steps"),
        ((J, X, y), {"solver": solvers.Adam(0.02, batch_size=32)}, "another solver"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxml.fit(*data, **options | more)
    assert path.read_bytes() == before
    with pytest.raises(ValueError, match="holds a checkpoint, not a fit"):
        jaxml.load(path)


JOB = """
import sys, time, warnings, jaxml
from jaxml.fitting import bursts
from tests.helpers import sample
warnings.simplefilter("ignore")
if sys.argv[2] == "slowly":
    proceed = bursts.Bursts.proceed
    bursts.Bursts.proceed = lambda self: time.sleep(0.5) or proceed(self, 1)
J = jaxml.Objective(jaxml.models.MLP(20), jaxml.losses.Softmax(), jaxml.penalties.L2(0.1))
fit = jaxml.fit(J, *sample(J.loss, 2000, 10), max_steps=200, checkpoint=sys.argv[1])
jaxml.save(fit, sys.argv[1] + ".fit")
"""


@pytest.mark.scale
def test_a_killed_fit_resumes_to_the_same_answer(tmp_path):
    def start(name, pace):
        return subprocess.Popen(
            [sys.executable, "-c", JOB, tmp_path / name, pace], cwd=FORMAT_1.parents[2]
        )

    def steps_saved():
        return len(np.load(tmp_path / "killed")["2"]) - 1 if (tmp_path / "killed").exists() else 0

    victim = start("killed", "slowly")
    while victim.poll() is None and not steps_saved():
        time.sleep(0.2)
    victim.send_signal(signal.SIGKILL)
    assert victim.wait() == -signal.SIGKILL and 0 < steps_saved() < 200
    assert start("killed", "at once").wait() == start("whole", "at once").wait() == 0
    resumed, whole = (jaxml.load(tmp_path / f"{name}.fit") for name in ("killed", "whole"))
    np.testing.assert_equal((resumed.params, resumed.history), (whole.params, whole.history))
