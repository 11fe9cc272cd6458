"""Reading node.yaml as people write it, with errors that name the line and never quote a password."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.model import modelfile
from edge_uatr.node.config import Config

MAX_CONFIG_BYTES = 100_000
BACKSLASH_ADVICE = "in double quotes, a backslash starts an escape. Use single quotes."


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
        return msgspec.convert(_to_values(root, inspect.type_info(Config), "", path), Config, strict=False)
    except OSError as error:
        raise UatrError(f"cannot read {path}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if error.context == "while scanning a double-quoted scalar" and "escape" in str(error.problem):
            raise UatrError(f"{path}, line {line}: {BACKSLASH_ADVICE}") from None
        raise UatrError(
            f"{path}, line {line}: this is not YAML. Indent with spaces, put a space after each colon, "
            "and put quotes around values with punctuation."
        ) from None
    except yaml.YAMLError, RecursionError:
        raise UatrError(f"{path} is not YAML text. Save it as UTF-8.") from None
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$.")
        what = what.replace("Object missing required field", "it needs").replace(", got `str`", "")
        key = where.rstrip("`")
        raise UatrError(f"{path}: {key and key + ': '}{what}. {_description(key)}".strip()) from None


def _to_values(node: yaml.Node, expected: inspect.Type, key: str, path: Path) -> Any:
    """Convert a YAML node to the plain values that msgspec takes, or to None if the node is blank.

    `expected` is the type that the config has at this `key`, and `path` is the config's file.
    """
    where = f"{path}, line {node.start_mark.line + 1}"
    expected = bare(expected)
    if node.tag.startswith("!"):
        raise UatrError(f"{where}: put quotes around a value that starts with '!'.")
    if isinstance(node, yaml.ScalarNode):
        if "\0" in node.value:
            raise UatrError(f"{where}: {BACKSLASH_ADVICE}")
        if isinstance(expected, inspect.IntType | inspect.FloatType) and "," in node.value:
            raise UatrError(f"{where}: write {key} without a comma, like 166000 or 49.04.")
        return _scalar(node, expected, key, path.parent)
    if isinstance(node, yaml.SequenceNode) and isinstance(expected, inspect.FrozenSetType):
        return [_to_values(item, expected.item_type, key, path) for item in node.value]
    if isinstance(node, yaml.MappingNode) and isinstance(expected, inspect.DictType):
        pairs = [[_to_values(part, expected.value_type, key, path) for part in pair] for pair in node.value]
        if len(dict(pairs)) < len(pairs) or None in dict(pairs).values():
            raise UatrError(
                f"{where}: give each frequency of {key} once, with a colon, a space and a number like -2.5."
            )
        return dict(pairs)
    if not (isinstance(node, yaml.MappingNode) and isinstance(expected, inspect.StructType)):
        wanted = "keys with values" if isinstance(expected, inspect.StructType | inspect.DictType) else "one value"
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
        values[name] = _to_values(value_node, fields[name], name, path)
    return {name: value for name, value in values.items() if value is not None}


def _scalar(node: yaml.ScalarNode, expected: inspect.Type, key: str, folder: Path) -> Any:
    """Tidy the text of one value for its expected type. A path is made absolute, starting from `folder`."""
    text: str = node.value
    if not text or (not node.style and text in ("~", "null")):
        return None
    if isinstance(expected, inspect.BoolType):
        return {"yes": True, "on": True, "no": False, "off": False}.get(text.lower(), text)
    if isinstance(expected, inspect.FrozenSetType):
        return text.replace(",", " ").split()
    if isinstance(expected, inspect.IntType | inspect.FloatType):
        return re.sub(r"(?:^\+?|(?<=^-))0+(?=\d)|^\+|_", "", text)
    if key == "model" and text.lower() in modelfile.shipped_names():
        return text.lower()
    if key.endswith(("file", "_dir", "model")):
        if "CREDENTIALS_DIRECTORY" not in os.environ:
            # Outside systemd, as under `check`, a secret is read from the file that the unit would load it from.
            text = text.replace("$CREDENTIALS_DIRECTORY/secret_", "credentials/")
        return str(folder.absolute() / os.path.expanduser(os.path.expandvars(text)))  # noqa: PTH111
    return text


def _description(key: str) -> str:
    """Return the description of a key such as `audio.speed`, or the key's choices if it has a fixed set of them."""
    kind = inspect.type_info(Config)
    for name in key.partition("[")[0].split("."):
        kind = next((field.type for field in getattr(bare(kind), "fields", ()) if field.name == name), kind)
    if isinstance(choices := getattr(bare(kind), "item_type", bare(kind)), inspect.LiteralType):
        return f"Choose from: {', '.join(map(str, choices.values))}."
    return str((getattr(kind, "extra_json_schema", None) or {}).get("description", ""))


def bare(annotated: inspect.Type) -> inspect.Type:
    """Return a field's type without its annotations, and without the `| None` of an optional field."""
    if isinstance(annotated, inspect.Metadata):
        return bare(annotated.type)
    return bare(annotated.types[0]) if isinstance(annotated, inspect.UnionType) else annotated


def changed_keys(old: object, new: object, key: str = "") -> list[str]:
    """Return the keys, such as `hydrophone.full_scale_db`, whose values differ between two configs."""
    if not (isinstance(old, msgspec.Struct) and isinstance(new, msgspec.Struct)):
        return [] if old == new else [key]
    return [
        changed
        for name in old.__struct_fields__
        for changed in changed_keys(getattr(old, name), getattr(new, name), f"{key}.{name}" if key else name)
    ]
