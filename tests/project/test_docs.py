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
from support.fleet import Fleet
from support.processes import ROOT, SHORT_TRAINING, SYNCED, eventually, uatr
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


def test_the_guide_teaches_a_node_its_site(make_node, mosquitto, tmp_path, later):
    """Visits of 100 s, hours apart by the node's clock: three tankers, three cargo ships, and a boat without AIS."""
    login = mosquitto.as_deployed().start().login
    config = yaml.safe_load(blocks("docs/teaching.md", "yaml")[0])
    node = make_node(mqtt=login("buoy"), **config)
    log = write_log(node.folder / "ais.csv", far_away(0, 60))
    options = "--username", "fleet", "--password-file", login("fleet")["password_file"], "--ca-file", mosquitto.ca_file
    later((fleet := Fleet(node.folder, mosquitto.url).start("--ais", log, *options)).kill)
    visits, fixes = [("tanker", 80), ("cargo", 70)] * 3 + [("tanker", None)], []
    for number, (kind, ais_type) in enumerate(visits):
        sea = wav(tmp_path / "sea.wav", ("background", 30), (kind, 40), ("background", 60), seed=number)
        node.settings["audio"] = {"file": sea, "speed": 0}
        node.start(f"{SYNCED}s = c.Clock.skew_s; c.Clock.skew_s = lambda clock: s(clock) - {9 - number}e4").wait()
        passage = eventually(lambda number=number: [p for p in fleet.table("passages.csv")[number:] if p["ending"]])[0]
        origin = datetime.fromisoformat(passage["loudest_time"]).timestamp()
        fixes += far_away(-600, 600, origin) + (track(number + 1, ais_type, 0, 0.2, origin=origin) if ais_type else [])
    write_log(log, fixes)
    eventually(lambda: "3 cargo, 3 tanker" in fleet.get("scorecard"))
    eventually(lambda: fleet.table("passages.csv?ais=none"))

    label, train, install, from_files = (shlex.split(block)[1:] for block in blocks("docs/teaching.md", "sh"))
    assert "no AIS ship fits: 1." in uatr(*label, cwd=node.folder).stdout
    fleet.post("api/verdict", node="buoy", id=passage["id"], verdict="small")
    assert "small" in uatr(*label, cwd=node.folder).stdout
    assert "new model" in uatr(*train, "--epochs", 1, prelude=SHORT_TRAINING, cwd=node.folder).stdout

    node.settings["audio"] = {"file": wav(tmp_path / "sea.wav", ("background", 600))}
    node.start()
    eventually(lambda: "Connected" in node.log)
    ours = {"buoy-01": "buoy", "mqtts://broker.example.org": mosquitto.url, "password.txt": options[3]}
    install = [ours.get(word, word) for word in install]
    assert "buoy: ok: site@" in uatr(*install, "--ca-file", mosquitto.ca_file, "--force", cwd=node.folder).stdout
    window = eventually(
        lambda: (w := fleet.overview("node=buoy")["chosen"]["window"])["model"].startswith("site@") and w
    )
    assert list(window["probabilities"]) == ["cargo", "passenger", "tanker", "tug", "small", "background"]

    shutil.copytree(node.state / "clips", node.folder / "recordings")
    assert "tanker, vessels: 3" in uatr(*from_files, cwd=node.folder).stdout


def test_the_wheel_works_outside_the_checkout_and_names_a_missing_extra(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    (tmp_path / "node.yaml").write_text("node: a\nmodel: lhknet\nstate_dir: s\naudio: {file: sea.wav, speed: 0}")
    wav(tmp_path / "sea.wav", ("background", 6))
    extras = (
        "torch",
        "scipy",
        "onnx",
        "matplotlib",
        "starlette",
        "uvicorn",
        "amqtt",
        "jinja2",
        "PIL",
        "pyais",
        "apprise",
    )
    base = {"prelude": f"import sys; sys.modules.update(dict.fromkeys({extras}))", "cwd": tmp_path}
    assert f"{tmp_path}/edge_uatr/models" in uatr("model", "info", "shufflefac", "--json", **base).stdout
    assert "background" in uatr("classify", "sea.wav", **base).stdout
    assert '"label":"background"' in uatr("run", "--config", "node.yaml", **base).stdout
    assert 'the "train" extra' in uatr("train", ".", "--out", "m.onnx", fails=True, **base).stderr
    assert 'the "fleet" extra' in uatr("demo", fails=True, **base).stderr
