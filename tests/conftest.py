import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data. CI sets JAXML_REQUIRE_DATA, so that nothing is skipped there."""
    if "JAXML_DATA" not in os.environ:
        stop = pytest.fail if os.environ.get("JAXML_REQUIRE_DATA") else pytest.skip
        stop("set JAXML_DATA to the folder of reference data")
    return Path(os.environ["JAXML_DATA"])
