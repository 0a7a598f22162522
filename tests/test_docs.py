"""The examples, and the code in the manual, run as written."""

import re
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.examples
ROOT = Path(__file__).parent.parent


def code_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if code_in(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_own_assertions_hold(page):
    exec(compile(code_in(page), page, "exec"), {"__name__": "page"})


SCRIPTS = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "many_hosts"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_an_example_runs_and_its_own_assertions_hold(script, data_dir, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), "1500"])  # the digits, where it takes MNIST
    runpy.run_path(str(script), run_name="__main__")
