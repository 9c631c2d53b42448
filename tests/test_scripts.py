"""No other test imports the scripts, so a name that moves would break them unseen."""

import runpy

import pytest
from helpers import ROOT

SCRIPTS = sorted([*ROOT.glob("tools/*.py"), *ROOT.glob("benchmarks/*.py")])
SCRIPTS.remove(ROOT / "benchmarks/ultralytics_peer.py")  # It runs in another environment.


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_finds_what_it_imports(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    assert runpy.run_path(str(script))["__doc__"]
