"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import sys

import pytest
from conftest import ESKER, ROOT, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [it for it in PAGES if blocks(it, language)], ids=lambda it: it.name
    )


@pytest.fixture
def folder(tmp_path):
    for name in ["examples", "tests/fixtures"]:
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


@pages_with("python")
def test_python_examples(page, folder):
    """A page's blocks are one program. One marked `py` needs something that the reader has."""
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    done = run(sys.executable, "example.py", cwd=folder)
    assert b"Traceback" not in done.stderr


@pages_with("console")
def test_console_examples(page, folder):
    """A command prints the lines that follow it, where `…` stands for any text."""
    env = {**os.environ, "PATH": f"{ESKER.parent}{os.pathsep}{os.environ['PATH']}"}
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, _, expected = example.partition("\n")
        printed = run("sh", "-c", command, cwd=folder, env=env).stdout.decode()
        assert re.fullmatch(".*".join(map(re.escape, expected.split("…"))), printed, re.DOTALL), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
