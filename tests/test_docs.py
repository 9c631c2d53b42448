"""The manual's snippets run, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from detectors import build
from helpers import ROOT
from mmengine import Config

from equiplug import cli
from equiplug.cli import config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@each_page
def test_snippets_run(page, tmp_path):
    for snippet in blocks(page, "python"):
        if "_base_" in snippet:
            (tmp_path / "mine.py").write_text(snippet.replace('"configs/', f'"{ROOT}/configs/'))
            cfg = Config.fromfile(tmp_path / "mine.py")
            parts = (getattr(m, "hue_shifts", m) for m in build(cfg, init=False).modules())
            assert any("equiplug" in type(part).__module__ for part in parts)
        else:
            assert "assert" in snippet
            exec(snippet, {})


@each_page
def test_commands_parse(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"]:
            assert words[1] in targets
        elif "equiplug" in words:
            args = cli.parser().parse_args(words[words.index("equiplug") + 1 :])
            name = str(getattr(args, "config", "CONFIG"))
            is_users = name in ("CONFIG", "mine.py") or name.endswith(".safetensors")
            assert is_users or config.find(Path(name))


@each_page
def test_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    links = [page.parent / link for link in re.findall(r"\]\(([\w./-]+\.(?:md|jpg|py))", text)]
    folders = "configs|tools|benchmarks|examples"
    scripts = [ROOT / path for path in re.findall(rf"\b(?:{folders})/[\w/-]+\.py", text)]
    assert [path for path in links + scripts if not path.is_file()] == []


def test_torchvision_example_needs_no_mm_package():
    code = "import sys, runpy; sys.modules.update(dict.fromkeys(['mmcv', 'mmengine', 'mmdet']))"
    code += "; runpy.run_path('examples/torchvision_faster_rcnn.py')"
    lines = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).splitlines()
    assert len(lines) == 3
    assert len({line.split(" ", 1)[1] for line in lines}) == 1
