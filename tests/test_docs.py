"""Every example in the README and the manual runs as it is written.

A page's examples run in order, in one empty directory. A `toml` block whose first line is `# name.toml` is
saved under that name, `python` blocks share a namespace, and `console` blocks run each `$ softcommittee`
line.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (softcommittee (?:.*\\\n)*.*)", re.MULTILINE)
PAGES = {
    str(path.relative_to(ROOT)): blocks
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(path.read_text(encoding="utf-8")))
}


def build_program(blocks):
    """Yield the statements that run a page's examples."""
    for language, text in blocks:
        if language == "python":
            yield text
        elif language == "console":
            for command in COMMAND.findall(text):
                yield f"__import__('subprocess').run({command!r}, shell=True, check=True)"
        elif name := re.match(r"# (\S+\.toml)\n", text):
            yield f"__import__('pathlib').Path({name[1]!r}).write_text({text!r}, encoding='utf-8')"


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(build_program(PAGES[page])), encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md"])
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert links
    assert not [link for link in links if not (ROOT / link).exists()]
