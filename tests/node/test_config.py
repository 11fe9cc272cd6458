import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.broker import DEPLOY

from edge_uatr import UatrError
from edge_uatr.node import config_file

AUDIO = "\naudio:\n  device: UMC202\n"
MQTT = "node: a" + AUDIO + "mqtt:\n  url: mqtts://broker.invalid\n  username: a\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "node.yaml").write_bytes(text.encode(encoding))
        return config_file.load(path)

    return load


@pytest.mark.parametrize("name", ["007", "no", "1e3", "2024-01-01", "Bøye 7", "0x1F"])
def test_a_name_stays_what_it_says(load, name):
    assert load(f"node: {name}{AUDIO}").node == name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_are_read(load, encoding):
    assert load(f"node: Bøye{AUDIO}".replace("\n", "\r\n"), encoding).node == "Bøye"


def test_values_are_read_as_people_write_them(load, tmp_path):
    loaded = load(
        MQTT
        + "  password: 0123\n  protocol: 5\ncommands: Yes\n"
        + "link: {send: passage health, bytes_per_day: 100_000}\nmodel: m.onnx\noverlap:\n"
    )
    assert (loaded.mqtt.login(), loaded.mqtt.protocol, loaded.commands) == (("a", "0123"), "5", True)
    assert (loaded.link.types, loaded.link.bytes_per_day) == ({"passage", "health", "reply", "status", "clip"}, 100_000)
    assert (loaded.model, loaded.overlap) == (str(tmp_path / "m.onnx"), 0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("- a", "keys with values"),
        (AUDIO, "needs `node`"),
        ("node: a\naudio:\n  devise: x", 'line 3: unknown key "devise" in audio. Did you mean "device"'),
        ("node: a\nnode: b" + AUDIO, 'line 2: "node" is given twice'),
        *((f'node: "{name}"{AUDIO}', "goes into topics") for name in ("a/b", "a+", "#", "..", "a\\n", "x" * 65)),
        ("node: a" + AUDIO + "  file: b.wav", "either device or file"),
        ("node: a" + AUDIO + "overlap: 50", "overlap: Expected `float` <= 0.95"),
        ("node: a" + AUDIO + "cpu_power_w: nan", "cpu_power_w"),
        ("node: a\naudio:\n\tdevice: x", "line 3: this is not YAML"),
        ("node: &a [*a]" + AUDIO, "one value"),
        ("node: a" + AUDIO + "mqtt: {url: broker.invalid}", "mqtts://HOST"),
        (MQTT + "  keepalive_s: 60\nlink: {bytes_per_day: 166000}", "keepalives would eat"),
        (MQTT + "commands: true", "commands are refused"),
        (MQTT.replace("mqtts", "mqtt") + "  password: x", "in clear"),
        pytest.param("#" * 200_000, "limit", id="huge"),
    ],
)
def test_a_mistake_is_named(load, text, words):
    with pytest.raises(UatrError, match=words):
        load(text)


@pytest.mark.parametrize(
    "line",
    ["password: *hunter2", "password: !hunter2", 'password: "hunter2', "password:hunter2", "password: [hunter2]"],
)
def test_no_error_shows_a_password(load, line):
    with pytest.raises(UatrError) as error:
        load(f"{MQTT}  {line}\n")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("slip", ["password hunter2", "password:hunter2", "password: ab,hunter2"])
def test_no_error_shows_a_password_in_braces(load, slip):
    with pytest.raises(UatrError, match="colon") as error:
        load(f"node: a{AUDIO}mqtt: {{url: 'mqtt://localhost', {slip}}}")
    assert "hunter2" not in str(error.value)


def test_a_password_in_the_url_is_used_and_never_shown(load):
    loaded = load("node: a" + AUDIO + "mqtt: {url: 'mqtts://me:hunter%402@broker.invalid'}")
    assert loaded.mqtt.login() == ("me", "hunter@2")
    assert "hunter" not in f"{loaded!r} {loaded.mqtt}"


def test_the_deployed_example_finds_its_secret_with_and_without_systemd(monkeypatch):
    assert config_file.load(DEPLOY / "node.yaml").mqtt.password_file == str(DEPLOY / "credentials/password")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", "/run/credentials")
    assert config_file.load(DEPLOY / "node.yaml").mqtt.password_file == "/run/credentials/secret_password"


@example([])
@given(st.lists(st.tuples(st.integers(0, 900), st.text(":-[]{}&*!|>'\"#~$\n \t\\0a\0é", max_size=4)), max_size=4))
def test_any_edit_gives_a_config_or_a_clear_error(load, edits):
    text = MQTT + "link: {send: [passage], outbox_mb: 5}\nposition:\n  latitude: 1\n  longitude: 2\nstate_dir: ~/x\n"
    for at, insert in edits:
        text = text[: at % len(text)] + insert + text[at % len(text) :]
    try:
        assert "/" not in load(text).node
    except UatrError as error:
        assert edits and "node.yaml" in str(error)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("link:\n  bytes_per_day: 166,000", "without a comma"),
        ('state_dir: "C:\\Users\\me"', "single quotes"),
        ("hydrophone: {full_scale_db: -165}", "sensitivity"),
    ],
)
def test_a_usual_slip_is_answered_with_its_remedy(load, line, remedy):
    with pytest.raises(UatrError, match=remedy):
        load(f"node: a{AUDIO}{line}")
