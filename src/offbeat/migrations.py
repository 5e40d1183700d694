"""Bring the tree of an older model file up to the current format, one version at a time.

A step changes the manifest's tree in place, before any record is built from it. A new field needs no step if its
default gives an older model the scores that it had: loading fills in defaults.
"""

from collections.abc import Callable, Iterator
from typing import Any

Tree = Any  # a node of the manifest; docs/model-format.md lists the forms
Arrays = dict[str, Any]


def records(node: Tree, tag: str) -> Iterator[dict[str, Tree]]:
    """Yield the fields of each record with that tag in and below `node`."""
    if isinstance(node, dict):
        if node.get("type") == tag and "fields" in node:
            yield node["fields"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from records(child, tag)


def _from_format_1(model: Tree, arrays: Arrays) -> None:
    """Format 2 lets a series have several group columns, and names the columns that records may leave out."""
    for schema in records(model, "schema.series"):
        group = schema.pop("group")
        schema["groups"] = [group] if group else []
    for schema, limits in zip(records(model, "schema"), records(model, "limits"), strict=False):
        schema["optional"] = _ever_empty_columns(schema["columns"], arrays[limits["ever_empty"]["array"]])


def _ever_empty_columns(columns: list[Tree], ever_empty: Any) -> list[str]:
    """The columns with a field that was empty in training. A timestamp has up to two fields."""
    owners = []
    for column in columns:
        own = column["fields"]
        if column["type"] == "column.timestamp":
            owners += [own["name"]] * (own["daily"] + own["weekly"])
        elif column["type"] != "column.unscored":
            owners.append(own["name"])
    return list(dict.fromkeys(name for name, is_empty in zip(owners, ever_empty, strict=False) if is_empty))


#: The step at position n turns format n + 1 into format n + 2.
STEPS: list[Callable[[Tree, Arrays], None]] = [_from_format_1]


def migrate(model: Tree, arrays: Arrays, version: int) -> None:
    """Apply every step from format `version` to the current one."""
    for step in STEPS[version - 1 :]:
        step(model, arrays)
