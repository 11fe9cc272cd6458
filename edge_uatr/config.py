"""node.yaml. The parser and the reference page both come from these structs."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, Struct, inspect

from edge_uatr import defaults, modelfile
from edge_uatr.broker import Broker
from edge_uatr.core.manifest import SampleRate
from edge_uatr.core.messages import NODE_NAME, Hydrophone, Position, doc
from edge_uatr.core.passages import PassageRules
from edge_uatr.core.pipeline import MAX_OVERLAP
from edge_uatr.errors import UatrError, did_you_mean
from edge_uatr.mqtt import daily_ping_bytes

MAX_CONFIG_BYTES = 100_000
MIN_BYTES_PER_DAY = 50_000
BACKSLASH = "in double quotes, a backslash starts an escape. Use single quotes."

Period = Annotated[float, Meta(ge=1, le=86_400)]
Sendable = Literal["window", "passage", "health", "summary", "model"]


class Audio(Struct, frozen=True, forbid_unknown_fields=True):
    device: Annotated[str | None, doc("Part of a sound card's name. `edge-uatr check` lists them.")] = None
    file: Annotated[str | None, doc("A recording to play instead.")] = None
    speed: Annotated[float, Meta(ge=0, le=1e6), doc("For a file: 1 is real time, 0 as fast as it can.")] = 1.0
    channel: Annotated[int, Meta(ge=1, le=64), doc("Counted from 1.")] = 1
    sample_rate: Annotated[SampleRate, doc("Asked of the card first. If it declines, its own rate is used.")] = 48_000

    def __post_init__(self) -> None:
        if (self.device is None) == (self.file is None):
            raise ValueError("give either device or file")


class Link(Struct, frozen=True, forbid_unknown_fields=True):
    send: Annotated[
        frozenset[Sendable] | None,
        doc("The message types that go out; `status` and `reply` always do. By default, all but `summary`."),
    ] = None
    bytes_per_day: Annotated[
        Annotated[int, Meta(ge=MIN_BYTES_PER_DAY, le=10**12)] | None,
        doc("A limit for any 24 hours, overhead included. By default it sends `summary` in place of `window`."),
    ] = None
    summary_every_s: Annotated[Period, doc("A budget may lengthen it.")] = 600.0
    outbox_mb: Annotated[float, Meta(ge=0.01, le=1e6), doc("The most that waits. A week of windows is 90 MB.")] = 200.0

    def __post_init__(self) -> None:
        if self.send and {"window", "summary"} <= self.send:
            raise ValueError("a summary stands in for the windows: send one or the other")

    @property
    def types(self) -> frozenset[str]:
        usual = {"passage", "health", "model", "summary" if self.bytes_per_day else "window"}
        return frozenset({"reply", *(usual if self.send is None else self.send)})


class Clips(Struct, frozen=True, forbid_unknown_fields=True):
    quota_mb: Annotated[float, Meta(ge=1, le=1e6), doc("The oldest clips go when this is full.")]
    length_s: Annotated[float, Meta(ge=6, le=60), doc("Of each clip.")] = 20.0
    random_per_day: Annotated[float, Meta(ge=0, le=4000), doc("Clips at random times, whatever is heard.")] = 24.0


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    node: Annotated[str, doc("The name in its topics: up to 64 letters, digits, spaces, `.`, `_` and `-`.")]
    audio: Audio
    model: Annotated[str, doc("A shipped model's name, or a file, which is watched.")] = defaults.MODEL
    state_dir: Annotated[
        str | None, doc("For the outbox, kept models and clips. By default `~/.local/state/edge-uatr/NODE`.")
    ] = None
    overlap: Annotated[float, Meta(ge=0, le=MAX_OVERLAP), doc("The share of a window that the next repeats.")] = 0.0
    cpu_power_w: Annotated[float, Meta(gt=0, le=1000), doc("P_cpu in the energy estimate.")] = defaults.CPU_POWER_W
    health_every_s: Annotated[Period, doc("A budget may lengthen it.")] = 60.0
    commands: Annotated[bool, doc("Obey commands from the shore. Beyond loopback this needs TLS and a login.")] = False
    mqtt: Broker | None = None
    link: Link = Link()
    passages: PassageRules = PassageRules()
    position: Position | None = None
    hydrophone: Hydrophone = Hydrophone()
    clips: Clips | None = None

    def __post_init__(self) -> None:
        check_node_name(self.node)
        keepalive_s, per_day = self.mqtt and self.mqtt.keepalive_s, self.link.bytes_per_day
        if keepalive_s and per_day and daily_ping_bytes(keepalive_s) > per_day / 2:
            raise ValueError("keepalives would eat over half of link.bytes_per_day. Leave out mqtt.keepalive_s")
        if self.commands and not (self.mqtt and self.mqtt.is_trusted):
            raise ValueError(
                "commands are refused on a link that anyone could write to. "
                "Use an mqtts:// URL with a password or a client certificate, or set commands: false"
            )

    @property
    def state(self) -> Path:
        home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
        return Path(self.state_dir or os.environ.get("STATE_DIRECTORY") or Path(home, "edge-uatr", self.node))


def check_node_name(name: str) -> None:
    if not re.match(NODE_NAME, name):
        raise ValueError(
            f"the node name {name!r} goes into topics, so it takes up to 64 letters and digits, "
            "with spaces, '.', '_' or '-' between them, and no '/', '+' or '#'"
        )


def load(path: Path) -> Config:
    """Read a config. Paths in it are relative to its folder, and may use `~` and `$VARIABLES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise UatrError(f"{path} is over the limit of {MAX_CONFIG_BYTES // 1000} kB for a config.")
        # The base loader leaves every value as text, so `007` and `no` stay what they say.
        root = yaml.compose(content, yaml.BaseLoader)
        if root is None:
            raise UatrError(f"{path} is empty. It needs at least `node` and `audio`.")
        return msgspec.convert(_plain(root, inspect.type_info(Config), "", path), Config, strict=False)
    except OSError as error:
        raise UatrError(f"cannot read {path}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if error.context == "while scanning a double-quoted scalar" and "escape" in str(error.problem):
            raise UatrError(f"{path}, line {line}: {BACKSLASH}") from None
        raise UatrError(
            f"{path}, line {line}: this is not YAML. Indent with spaces, put a space after each colon, "
            "and put quotes around values with punctuation."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise UatrError(f"{path} is not YAML text. Save it as UTF-8.") from None
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$.")
        what = what.replace("Object missing required field", "it needs").replace(", got `str`", "")
        key = where.rstrip("`")
        raise UatrError(f"{path}: {key and key + ': '}{what}. {_description(key)}".strip()) from None


def _plain(node: yaml.Node, expected: inspect.Type, key: str, path: Path) -> Any:
    """The YAML node as values for msgspec, or None if it is blank."""
    where = f"{path}, line {node.start_mark.line + 1}"
    expected = bare(expected)
    if node.tag.startswith("!"):
        raise UatrError(f"{where}: put quotes around a value that starts with '!'.")
    if isinstance(node, yaml.ScalarNode):
        if "\0" in node.value:
            raise UatrError(f"{where}: {BACKSLASH}")
        if isinstance(expected, inspect.IntType | inspect.FloatType) and "," in node.value:
            raise UatrError(f"{where}: write {key} without a comma, like 166000 or 49.04.")
        return _scalar(node, expected, key, path.parent)
    if isinstance(node, yaml.SequenceNode) and isinstance(expected, inspect.FrozenSetType):
        return [_plain(item, expected.item_type, key, path) for item in node.value]
    if not (isinstance(node, yaml.MappingNode) and isinstance(expected, inspect.StructType)):
        wanted = "keys with values" if isinstance(expected, inspect.StructType) else "one value"
        raise UatrError(f"{where}: {key or 'the config'} takes {wanted}. Check the indentation and the quotes.")
    fields = {field.name: field.type for field in expected.fields}
    values: dict[str, Any] = {}
    for key_node, value_node in node.value:
        name, where = key_node.value, f"{path}, line {key_node.start_mark.line + 1}"
        # In braces, a password becomes a key if it lacks its colon or the space after it, or holds a comma.
        if (
            not isinstance(name, str)
            or ":" in name
            or (node.flow_style and name not in fields and not value_node.value)
        ):
            raise UatrError(f"{where}: put a colon and a space after each key, and quotes around a value with a comma.")
        if name not in fields:
            raise UatrError(f'{where}: unknown key "{name}"{key and " in " + key}. {did_you_mean(name, fields)}')
        if name in values:
            raise UatrError(f'{where}: "{name}" is given twice. Remove one.')
        values[name] = _plain(value_node, fields[name], name, path)
    return {name: value for name, value in values.items() if value is not None}


def _scalar(node: yaml.ScalarNode, expected: inspect.Type, key: str, folder: Path) -> Any:
    text: str = node.value
    if not text or (not node.style and text in ("~", "null")):
        return None
    if isinstance(expected, inspect.BoolType):
        return {"yes": True, "on": True, "no": False, "off": False}.get(text.lower(), text)
    if isinstance(expected, inspect.FrozenSetType):
        return text.replace(",", " ").split()
    if isinstance(expected, inspect.IntType | inspect.FloatType):
        return re.sub(r"^\+|^0+(?=\d)|_", "", text)
    if key == "model" and text.lower() in modelfile.shipped_names():
        return text.lower()
    if key.endswith(("file", "_dir", "model")):
        if "CREDENTIALS_DIRECTORY" not in os.environ:
            # Outside systemd, as under `check`, the secrets are read where the unit loads them from.
            text = text.replace("$CREDENTIALS_DIRECTORY/secret_", "credentials/")
        return str(folder.absolute() / os.path.expanduser(os.path.expandvars(text)))  # noqa: PTH111
    return text


def _description(key: str) -> str:
    """What the reference page says of a key such as `audio.speed`."""
    kind = inspect.type_info(Config)
    for name in key.split("."):
        kind = next((field.type for field in getattr(bare(kind), "fields", ()) if field.name == name), kind)
    return str((getattr(kind, "extra_json_schema", None) or {}).get("description", ""))


def bare(annotated: inspect.Type) -> inspect.Type:
    """A field's type without its description, and without "or nothing"."""
    if isinstance(annotated, inspect.Metadata):
        return bare(annotated.type)
    return bare(annotated.types[0]) if isinstance(annotated, inspect.UnionType) else annotated
