"""Run the code blocks of the README and of each page, in order, in an empty folder."""

import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import exhaustive_except

import jbandits as jb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The README's set-up and test command are what started these tests.
SET_UP = re.compile(r"^.*(-m venv|pip install|pytest).*\n", re.MULTILINE)
WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]
QUICK = [ROOT / "docs" / name for name in ("bimed.md", "files.md", "statrl.md", "verdicts.md")]


@pytest.mark.parametrize(
    "page", exhaustive_except(WITH_CODE, ROOT / "README.md", quick=QUICK), ids=lambda p: p.name
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": __name__}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, namespace)
        else:
            subprocess.run(
                ["bash", "-ec", SET_UP.sub("", code).replace(".venv/bin/", "")], check=True
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_has_every_public_name():
    listed = set(
        re.findall(r"^::: jbandits\.(\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    )
    # A module's directive covers its members, unless they are listed only as it is imported.
    public = {*jb.__all__, *(f"experiment.{name}" for name in jb.experiment.__all__)}
    assert public - listed == set()
    for name in listed:
        pkgutil.resolve_name(f"jbandits.{name}")


def test_every_public_function_and_class_has_a_docstring():
    """The reference leaves out a member that has none."""
    things = [getattr(jb, name) for name in jb.__all__]
    things += [getattr(m, name) for m in things if inspect.ismodule(m) for name in m.__all__]
    documented = (thing for thing in things if inspect.isroutine(thing) or inspect.isclass(thing))
    assert [thing for thing in documented if not thing.__doc__] == []
