import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

# The tests spend their time compiling small programs, and XLA does that far sooner unoptimised.
_FLAGS = "--xla_backend_optimization_level=0 --xla_force_host_platform_device_count=2"
if version("jax").startswith("0.10."):
    _FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(autouse=True)
def room_for_programs():
    """Drops compiled programs between tests, and not while one counts compilations."""
    from jaxml.core.programs import Program

    if Program._load > 30:
        Program._load, Program._drops = float("inf"), 0


@pytest.fixture(autouse=True, scope="session")
def options_as_on_a_gpu():
    """So that a program that is nested, and does not say so, fails on a CPU too."""
    from jaxml.core.programs import _COMPILER_OPTIONS

    _COMPILER_OPTIONS["cpu"] = _COMPILER_OPTIONS["gpu"]


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data. CI sets JAXML_REQUIRE_DATA, so that it skips nothing."""
    if "JAXML_DATA" not in os.environ:
        stop = pytest.fail if os.environ.get("JAXML_REQUIRE_DATA") else pytest.skip
        stop("set JAXML_DATA to the folder of reference data")
    return Path(os.environ["JAXML_DATA"])
