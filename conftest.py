import os
from pathlib import Path

import pytest

# The tests spend their time compiling small programs, and XLA does that far sooner unoptimised.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data. CI sets JAXML_REQUIRE_DATA, so that it skips nothing."""
    if "JAXML_DATA" not in os.environ:
        stop = pytest.fail if os.environ.get("JAXML_REQUIRE_DATA") else pytest.skip
        stop("set JAXML_DATA to the folder of reference data")
    return Path(os.environ["JAXML_DATA"])
