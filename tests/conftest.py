import os

# The tests run side by side, so each keeps to one thread.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# They start hundreds of processes, each of which would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.broker import Listener, Mosquitto
from support.clock import SetClock
from support.fleet import Fleet
from support.link import Link
from support.processes import Node
from support.signals import tone_model, wav
from support.soundcard import SoundCard

from edge_uatr import Classifier

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", deadline=None, max_examples=5000, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")

DATA = Path(os.environ.get("DATA") or Path(__file__).parents[2] / "shared" / "data")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real recordings are not in {DATA}; set DATA to where they are")
    return DATA.resolve()


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    (path := tmp_path_factory.mktemp("models") / "tones.onnx").write_bytes(tone_model())
    return path


@pytest.fixture(scope="session")
def classifier(tones):
    return Classifier.load(tones)


@pytest.fixture
def clock():
    return SetClock()


@pytest.fixture
def later():
    """Takes what to call when the test ends."""
    with ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def mosquitto(tmp_path, later):
    """Not yet started."""
    later((broker := Mosquitto(tmp_path / "broker")).stop)
    return broker


@pytest.fixture
def broker(mosquitto):
    return mosquitto.start()


@pytest.fixture
def listen(later):
    def listen(broker, *arguments, **options):
        later((listener := Listener(broker, *arguments, **options)).close)
        return listener

    return listen


@pytest.fixture
def shore(broker, listen):
    return listen(broker)


@pytest.fixture
def make_node(tmp_path, tones, later):
    def make_node(folder="node", **settings):
        later((node := Node(tmp_path / folder, **{"model": tones, **settings})).kill)
        return node

    return make_node


@pytest.fixture
def ships(tmp_path):
    def ships(count, speed=0):
        """A node's `audio`: so many tankers, each of 30 s and followed by a minute of sea."""
        return {"file": wav(tmp_path / f"{count}.wav", *(("tanker", 30), ("background", 60)) * count), "speed": speed}

    return ships


@pytest.fixture
def link(broker, later):
    later((link := Link(broker)).close)
    return link


@pytest.fixture
def idle_fleet(broker, tmp_path, later):
    """Not yet started."""
    later((fleet := Fleet(tmp_path, broker.url)).kill)
    return fleet


@pytest.fixture
def fleet(idle_fleet):
    return idle_fleet.start()


@pytest.fixture
def card(later):
    """Not yet plugged in."""
    later((card := SoundCard()).close)
    return card
