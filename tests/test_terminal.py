import io
import re
import signal
import subprocess
import sys

import pytest

from jaxml import cache_compilations, fit, losses
from jaxml.__main__ import main
from jaxml.fitting import progress
from jaxml.solvers import Adam
from tests.helpers import linear, sample


def test_the_main_job_runs_on_the_bundled_digits(capsys):
    main(["--budget", "0.05", "--no-cache"])
    printed = capsys.readouterr().out
    assert re.search(r"status +CONVERGED", printed)
    assert float(re.search(r"test accuracy +([\d.]+)%", printed)[1]) > 95
    assert all(word in printed for word in ("device", "gap", "compile s", "Newton", "Adam"))


@pytest.mark.parametrize(
    ("is_terminal", "option", "shows"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_a_bar_shows_only_where_someone_watches(monkeypatch, is_terminal, option, shows):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    X, y = sample(losses.Logistic())
    fit(linear(losses.Logistic(), 1.0), X, y, solver=Adam(batch_size=32), progress=option)
    assert ("0/20" in stream.getvalue()) if shows else not stream.getvalue()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_an_endless_fit():
    script = """
import signal, numpy as np, jaxml
signal.signal(signal.SIGINT, signal.default_int_handler)
J = jaxml.Objective(jaxml.models.Linear(), jaxml.losses.Squared())
X, solver = np.arange(9.0), jaxml.solvers.Adam(batch_size=2)
jaxml.fit(J, X, X, solver=solver, max_steps=10**9, progress=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            seen = b""
            while b"J=" not in seen and process.poll() is None:
                seen += process.stderr.read1()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_a_second_process_compiles_nothing_and_a_shared_folder_is_refused(tmp_path):
    script = f"""
import jax, jaxml
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
jaxml.cache_compilations({str(tmp_path / "own")!r})
jaxml.fit(jaxml.Objective(jaxml.models.Linear(), jaxml.losses.Squared()), [[0], [1]], [1, 2])
print(*(sum(event.endswith(kind) for event in events) > 0 for kind in ("_hits", "_misses")))
"""
    said = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert said == ["False True\n", "True False\n"]
    tmp_path.chmod(0o777)
    with pytest.raises(PermissionError, match="others can write"):
        cache_compilations(tmp_path)
