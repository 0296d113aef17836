"""The tree keeps its layers, and the README's commands run."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest

from pigjax.main import main
from tests.runs import frozen_flags

ROOT = Path(__file__).parents[1]
LAYERS = (  # From the top down, as docs/architecture.md has them.
    "main commands",
    "workflows fitting results settings evaluation explanation analyzing",
    "reports",
    "analysis benchmark",
    "training",
    "inference",
    "storage",
    "models",
    "data",
    "formats",
    "devices hosts stopping files progress errors",
)
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
STRANGERS = {"formats": {"jax", "flax"}, "models": {"ml_collections", "pigjax.data"}}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    faults = []
    for file in set((ROOT / "pigjax").rglob("*.py")) - {ROOT / "pigjax/__init__.py"}:
        room = file.relative_to(ROOT / "pigjax").parts[0].removesuffix(".py")
        for name in imports(file):
            package, _, rest = name.partition(".")
            is_upward = package == "pigjax" and rest and DEPTH[rest.partition(".")[0]] < DEPTH[room]
            if is_upward or any(f"{name}.".startswith(f"{s}.") for s in STRANGERS.get(room, ())):
                faults.append(f"{file.name} imports {name}")
    assert not faults


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{p.name}" for p in (ROOT / "docs").glob("*.md"))]
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings
            ]


def test_the_readmes_commands_run_in_order(stills, tmp_path, monkeypatch):
    """With a tiny encoder. The slow tier runs the demonstrations as they stand."""
    rows = [f"{path},{path.parent.name},pen{path.stem}" for path in sorted(stills.glob("*/*"))]
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,group", *rows]))
    shutil.copytree(stills / "red", tmp_path / "recordings")
    shutil.copytree(stills, tmp_path / "new_pen")
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"^pigjax (?!demo)(.*)", (ROOT / "README.md").read_text(), re.M)
    assert len(lines) == 6
    for line in lines:
        assert main(shlex.split(line, comments=True) + frozen_flags() * ("--config=" in line)) == 0
    assert all(
        (tmp_path / folder / "report.html").exists() for folder in ("run", "budgets", "scores")
    )
