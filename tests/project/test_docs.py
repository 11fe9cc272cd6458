"""The docs are true: what is generated is current, links lead somewhere, and the guide's commands run."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from datetime import datetime

import pytest
import yaml
from support.processes import ROOT, first, uatr
from support.shipping import far_away, track, write_log
from support.signals import wav

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_reference_pages_and_schemas_are_current():
    stale = [
        path.name for path, text in runpy.run_path(ROOT / "docs/generate.py")["files"]() if path.read_text() != text
    ]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_guide_teaches_a_node_its_site(make_node, tmp_path):
    """Three visits of 100 s, hours apart by the node's clock: a tanker, a cargo ship, and a ship without AIS."""
    node = make_node(**yaml.safe_load(blocks("docs/teaching.md", "yaml")[0]))
    fixes = []
    for visit, (kind, ais_type) in enumerate([("tanker", 80), ("cargo", 70), ("tanker", None)]):
        node.settings["audio"] = {
            "file": wav(tmp_path / "sea.wav", (kind, 40), ("background", 60), seed=visit),
            "speed": 0,
        }
        clock = f"from edge_uatr.node.clock import Clock as C; s = C.skew_s; C.skew_s = lambda c: s(c) + {visit}e4"
        passage = first(node.start(f"{clock}; C.is_synced = lambda _: True").wait(), "passage", state="end")
        origin = datetime.fromisoformat(passage["loudest_time"]).timestamp()
        fixes += far_away(-600, 600, origin) + (track(visit + 1, ais_type, 0, 1, origin=origin) if ais_type else [])
    shutil.copytree(node.state / "clips", node.folder / "clips")
    write_log(node.folder / "ais.csv", fixes)

    label, train, install = (shlex.split(block)[1:] for block in blocks("docs/teaching.md", "sh"))
    assert "1 passages are unexplained" in uatr(*label, cwd=node.folder).stdout
    site = node.folder / "site.csv"
    site.write_text(site.read_text().replace(".flac,,", ".flac,vessel,"))
    assert "not known whether it is better" in uatr(*train, "--epochs", 1, cwd=node.folder).stdout
    uatr(*install, cwd=node.folder)
    window = first(node.start().wait(), "window")
    assert window["model"].startswith("site@")
    assert list(window["probabilities"]) == ["cargo", "passenger", "tanker", "tug", "background"]


def test_the_wheel_works_outside_the_checkout_and_names_a_missing_extra(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    (tmp_path / "node.yaml").write_text("node: a\nmodel: lhknet\nstate_dir: s\naudio: {file: sea.wav, speed: 0}")
    wav(tmp_path / "sea.wav", ("background", 6))
    extras = "torch", "scipy", "onnx", "matplotlib", "starlette", "uvicorn", "amqtt"
    base = {"prelude": f"import sys; sys.modules.update(dict.fromkeys({extras}))", "cwd": tmp_path}
    assert f"{tmp_path}/edge_uatr/models" in uatr("model", "info", "shufflefac", "--json", **base).stdout
    assert "background" in uatr("classify", "sea.wav", **base).stdout
    assert '"label":"background"' in uatr("run", "--config", "node.yaml", **base).stdout
    assert 'the "train" extra' in uatr("train", ".", "--out", "m.onnx", fails=True, **base).stderr
    assert 'the "fleet" extra' in uatr("demo", fails=True, **base).stderr
