"""Write the reference tables in configuration.md and messages.md, and the JSON Schemas, from the structs."""

import json
from pathlib import Path

import msgspec
from msgspec import inspect

from edge_uatr.core.messages import Command, Message, Resend
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.node.config import Config
from edge_uatr.node.config_file import bare

DOCS = Path(__file__).parent
MARK = "<!-- The rest is made by `make docs`. -->\n"
TYPES = {name: row.struct for name, row in MESSAGE_TYPES.items()} | {"command": Command, "resend": Resend}
NAMES = {
    inspect.StrType: "text",
    inspect.BytesType: "text",
    inspect.BoolType: "true, false",
    inspect.DateTimeType: "time",
    inspect.DictType: "object",
    inspect.ListType: "list",
    inspect.StructType: "object",
}


def values(kind, with_limits):
    if known := (getattr(kind, "extra_json_schema", None) or {}).get("examples"):
        return ", ".join(f"`{value}`" for value in known)
    kind = bare(kind)
    if isinstance(kind, inspect.LiteralType):
        return ", ".join(f"`{value}`" for value in kind.values)
    if isinstance(kind, inspect.FrozenSetType):
        return f"a list of {values(kind.item_type, with_limits)}"
    if isinstance(kind, inspect.TupleType):
        return f"{len(kind.item_types)} numbers"
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        low = f"over {kind.gt:g}" if kind.ge is None else f"{kind.ge:g}"
        return (f"{low} to {kind.le:g}" if kind.le < 10**6 else f"{low} or more") if with_limits else "number"
    return NAMES[type(kind)]


def fields(struct, prefix=""):
    """Each field and those inside it, as its dotted name, itself and its description."""
    for field in struct.fields:
        described = getattr(field.type, "extra_json_schema", None) or {}
        if "description" in described:
            yield prefix + field.name, field, described["description"]
        if isinstance(inner := bare(field.type), inspect.StructType):
            yield from fields(inner, f"{prefix}{field.name}.")


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def configuration():
    def default(field):
        return (
            "required"
            if field.required
            else ""
            if field.default is None
            else f"`{str(field.default).lower().removesuffix('.0')}`"
        )

    rows = [
        [f"`{name}`", values(field.type, True), default(field), text]
        for name, field, text in fields(inspect.type_info(Config))
    ]
    return "\n" + table(["key", "values", "default", "meaning"], rows)


def messages():
    def section(struct, leave_out=()):
        rows = [
            [f"`{name}`", values(field.type, False), text]
            for name, field, text in fields(inspect.type_info(struct))
            if name not in leave_out
        ]
        return table(["field", "values", "meaning"], rows)

    parts = [f"\n## Every message from a node\n\n{section(Message)}"]
    for name, struct in TYPES.items():
        parts.append(
            f"\n## `{name}`\n\n{struct.__doc__} [Schema](schemas/{name}.json).\n\n"
            + section(struct, Message.__struct_fields__)
        )
    return "".join(parts)


def schema(struct):
    return (
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(struct), indent=1)
        + "\n"
    )


def files():
    for name, rest in (("configuration.md", configuration()), ("messages.md", messages())):
        yield DOCS / name, (DOCS / name).read_text().partition(MARK)[0] + MARK + rest
    for name, struct in TYPES.items():
        yield DOCS / "schemas" / f"{name}.json", schema(struct)


if __name__ == "__main__":
    for path, text in files():
        path.write_text(text)
