import re

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_layer_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layers.md").read_text(), re.S)
    assert "assert" in example
    exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    links = [page.parent / link for link in re.findall(r"\]\(([\w./-]+\.md)", text)]
    scripts = [
        ROOT / path for path in re.findall(r"\b(?:configs|tools|benchmarks)/[\w/-]+\.py", text)
    ]
    assert [path for path in links + scripts if not path.is_file()] == []
