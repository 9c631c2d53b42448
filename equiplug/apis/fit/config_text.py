"""Writes settings as the Python that a person would write in a config."""

import keyword
from collections.abc import Mapping
from typing import Any

_WIDTH = 100


class Variable(str):
    """The name of an earlier setting, or ``*name`` to unpack it in a list.

    As both key and value in a dict, it is the dict that the other entries amend.
    """


def config_text(settings: Mapping[str, Any]) -> str:
    """A key that starts with ``#`` is a comment, which opens a paragraph."""
    lines = (
        f"\n{key}" if key.startswith("#") else f"{key} = {_source(value, '', len(key) + 3)}"
        for key, value in settings.items()
    )
    return "\n".join(lines).lstrip() + "\n"


def _source(value: Any, indent: str = "", column: int | None = None) -> str:
    """On one line if that fits after ``column``, and otherwise with a line for each item."""
    if isinstance(value, Variable):
        return str(value)
    if isinstance(value, str):
        # mmengine would fill in {{ templates }}, even inside a class's name.
        text = repr(value).replace("{", r"\x7b")
        return text if '"' in value else f'"{text[1:-1]}"'
    if isinstance(value, Mapping):
        inherited = [("", item) for key, item in value.items() if isinstance(key, Variable)]
        value = {key: item for key, item in value.items() if not isinstance(key, Variable)}
        plain = all(str(key).isidentifier() and not keyword.iskeyword(key) for key in value)
        start, end = ("dict(", ")") if plain else ("{", "}")
        items = [(f"{k}=" if plain else f"{_source(k)}: ", item) for k, item in value.items()]
        items = inherited + items
    elif isinstance(value, list | tuple):
        start, end = "[]" if isinstance(value, list) else "()"
        items = [("", item) for item in value]
    else:
        return repr(value)
    comma = "," * (isinstance(value, tuple) and len(value) == 1)
    line = start + ", ".join(key + _source(item) for key, item in items) + comma + end
    if column is None or column + len(line) < _WIDTH:
        return line
    inner = indent + "    "
    rows = (f"{inner}{key}{_source(item, inner, len(inner + key))},\n" for key, item in items)
    return f"{start}\n{''.join(rows)}{indent}{end}"
