"""The manual's examples run, and its generated parts are current."""

import importlib.util
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = {"PIL", "cv2", "dask", "jax", "torch"}


def program(page):
    """The page's Python blocks, each on the lines that it has in the page."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```)", page.read_text(encoding="utf-8"))
    return "".join(part if n % 2 else "\n" * part.count("\n") for n, part in enumerate(parts))


@pytest.mark.parametrize("page", [p for p in PAGES if program(p).strip()], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    source = program(page)
    for name in OPTIONAL.intersection(re.findall(r"(?m)^\s*(?:import|from) (\w+)", source)):
        if not importlib.util.find_spec(name):
            pytest.skip(f"needs {name}")
    script = tmp_path / f"{page.name}.py"
    script.write_text(source, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stderr


def test_the_operator_reference_is_current():
    tool = runpy.run_path(ROOT / "tools" / "operator_reference.py")
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/operator_reference.py"
