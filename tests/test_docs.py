"""The Python blocks of each page run as one script, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """The page's code, on the same lines as in the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        compile(block[2], page.name, "exec")
        if not block[1]:
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    return script


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    script = script_of(page)
    path = tmp_path / f"page_{page.stem.replace('-', '_')}.py"
    path.write_text(script, encoding="utf-8")
    # A page that shows tests has them run too, on a small grid.
    runner = (
        ["-m", "pytest", "-q", "-x", "-pno:cacheprovider", "--rnn-grid=smoke"]
        if "\ndef test_" in script
        else []
    )
    done = subprocess.run(
        [sys.executable, *runner, path], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
