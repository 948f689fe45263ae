"""Usage: python scripts/generate_reference.py

Rewrites the generated blocks of docs/reference/commands.md and docs/reference/configuration.md. A block lies between
the lines `<!-- BEGIN GENERATED: name -->` and `<!-- END GENERATED -->`; all other text is left unchanged.

A command's description is its docstring, and a parameter's is its `help`. A configuration key's description is the
docstring below its field. Those are read from the source here, so the daemon does not parse them when it starts.
An option whose default depends on the machine must describe that default in `show_default`.
"""

import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.models import ParamMeta
from typer.utils import get_params_from_function

from camtuner.cli.main import create_cli_app
from camtuner.config.camera import ACCESS_KEYS, FRAME_SOURCES, CameraConfig
from camtuner.config.defaults import INHERITABLE_KEYS
from camtuner.config.loading import SECTION_TYPES
from camtuner.config.schema import Config
from camtuner.config.servers import ServerConfig

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "docs" / "reference"
BLOCK_PATTERN = re.compile(r"(?s)<!-- BEGIN GENERATED: (\S+) -->\n.*?<!-- END GENERATED -->")
HELP_DEFAULT_PATTERN = re.compile(r"\s*\[default: (.+)]$")
"""Matches the suffix with which a help text states a default that is computed at run time."""
MIN_SHARED_COMMAND_COUNT = 8
"""Number of commands that must have an identical option for it to be listed once, in the table of shared options."""
FRAME_KEYS = {*FRAME_SOURCES, "rtsp_login", "frigate_name"}
PARAMETER_HEADINGS = ("Argument or option", "Default", "Description")
KEY_HEADINGS = ("Key", "Type", "Default", "Description")
TYPE_NAMES = {
    "string": "text",
    "boolean": "`true` or `false`",
    "path": "path",
    "ipvanynetwork": "IP address or network",
}
"""The manual's name for each JSON Schema type or format, where the two differ."""


class ParameterRow(NamedTuple):
    """The table row of one argument or option, as Markdown."""

    syntax: str
    default: str
    description: str


class CommandEntry(NamedTuple):
    """The reference of one command, or of a group of commands."""

    name: str
    description: str
    argument_syntax: str
    rows: list[ParameterRow]
    is_group: bool


class KeyRow(NamedTuple):
    """The table row of one configuration key, as Markdown."""

    key: str
    value_type: str
    default: str
    description: str


def format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a Markdown table, with each `|` in a cell escaped."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines)


def format_help(text: str | None) -> str:
    """Returns the help `text` as one line of Markdown, with each option name formatted as code."""
    line = " ".join((text or "").split())
    return re.sub(r"`[^`]*`|(?<![\w-])--[a-z][\w-]*", lambda match: f"`{match[0].strip('`')}`", line)


def format_value(value: object) -> str:
    """Returns a scalar `value` as the user would type it."""
    if isinstance(value, Enum):
        return format_value(value.value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_range(minimum: float | None, maximum: float | None, exclusive_minimum: float | None = None) -> str:
    """Returns the bounds as text such as `1 to 8` or `above 0, at most 20`. Returns "" if all are None."""
    if minimum is not None and maximum is not None:
        return f"{format_value(minimum)} to {format_value(maximum)}"
    bounds = {"above": exclusive_minimum, "at least": minimum, "at most": maximum}
    return ", ".join(f"{label} {format_value(bound)}" for label, bound in bounds.items() if bound is not None)


def format_parameter_syntax(parameter: Any, annotation: Any) -> str:
    """Returns a Typer `parameter` as it is typed, such as `[FOOTAGE]...` or `--output FILE`."""
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name.upper()).strip("[].")
        return (name if parameter.required else f"[{name}]") + ("..." if parameter.nargs != 1 else "")
    names = ", ".join(sorted(parameter.opts, key=lambda name: not name.startswith("--")))
    if parameter.is_flag:
        return " / ".join([names, *parameter.secondary_opts])
    value_types = (annotation, *get_args(annotation))
    for value_type in value_types:
        if get_origin(value_type) is Literal:
            return f"{names} {'|'.join(map(format_value, get_args(value_type)))}"
    fallback_metavar = "N" if int in value_types or float in value_types else "VALUE"
    return f"{names} {parameter.metavar or fallback_metavar}"


def format_parameter_default(parameter: Any) -> str:
    """Returns the default of a Typer `parameter`, or "" for one that is unset or off unless it is given."""
    if parameter.required:
        return "required"
    if match := HELP_DEFAULT_PATTERN.search(parameter.help or ""):
        return format_help(match[1])
    if isinstance(parameter.show_default, str):
        return format_help(parameter.show_default)
    if parameter.default is None or parameter.default is False:
        return ""
    values = parameter.default if isinstance(parameter.default, tuple | list) else [parameter.default]
    return f"`{' '.join(map(format_value, values))}`"


def create_parameter_row(parameter: Any, declaration: ParamMeta) -> ParameterRow:
    """Returns the row of a Typer `parameter`. Its description is empty if it has no help text."""
    description = format_help(HELP_DEFAULT_PATTERN.sub("", parameter.help or ""))
    range_text = format_range(getattr(declaration.default, "min", None), getattr(declaration.default, "max", None))
    if description and range_text:
        description += f" Range: {range_text}."
    if description and parameter.envvar:
        description += f" Environment variable: `{parameter.envvar}`."
    syntax = format_parameter_syntax(parameter, declaration.annotation)
    return ParameterRow(f"`{syntax}`", format_parameter_default(parameter), description)


def generate_command_entries(command: Any, name: str) -> Iterator[CommandEntry]:
    """Yields the entry of the Typer `command`, and then those of its subcommands in the order of `--help`."""
    declarations = get_params_from_function(inspect.unwrap(command.callback)) if command.callback else {}
    rows = []
    arguments = []
    for parameter in command.params:
        if not parameter.hidden:
            row = create_parameter_row(parameter, declarations[parameter.name])
            rows.append(row)
            if parameter.param_type_name == "argument":
                arguments.append(row.syntax.strip("`"))
    is_group = hasattr(command, "commands")
    description = "\n\n".join(map(format_help, (command.help or "").split("\n\n")))
    yield CommandEntry(name, description, " ".join(arguments), rows, is_group)
    for subcommand_name in command.list_commands(None) if is_group else ():
        subcommand = command.commands[subcommand_name]
        if not subcommand.hidden:
            yield from generate_command_entries(subcommand, f"{name} {subcommand_name}")


def list_command_entries(app: typer.Typer) -> list[CommandEntry]:
    """Returns the entries of `app` itself and of all its commands."""
    return list(generate_command_entries(typer.main.get_command(app), "camtuner"))


def format_command_section(entry: CommandEntry, shared_rows: Sequence[ParameterRow]) -> str:
    """Returns the Markdown section of `entry`. Its options in `shared_rows` appear only in the usage line."""
    own_rows = [row for row in entry.rows if row not in shared_rows]
    usage_parts = [entry.name, "COMMAND" if entry.is_group else entry.argument_syntax]
    if any(row.syntax.startswith("`-") for row in own_rows):
        usage_parts.append("[OPTIONS]")
    usage_parts += [f"[{re.sub(r', -[a-z]', '', row.syntax.strip('`'))}]" for row in shared_rows if row in entry.rows]
    paragraphs = [
        f"### `{entry.name.removeprefix('camtuner ')}`",
        f"`{' '.join(filter(None, usage_parts))}`",
        entry.description,
    ]
    if own_rows:
        paragraphs.append(format_table(PARAMETER_HEADINGS, own_rows))
    return "\n\n".join(paragraphs)


def create_command_blocks() -> dict[str, str]:
    """Returns the generated blocks of commands.md, by name."""
    entries = list_command_entries(create_cli_app(""))
    row_counts = Counter(row for entry in entries for row in entry.rows)
    shared_rows = [row for row, count in row_counts.most_common() if count >= MIN_SHARED_COMMAND_COUNT]
    index_rows = []
    for entry in entries:
        if entry.name.count(" ") == 1:
            name = entry.name.removeprefix("camtuner ")
            first_sentence = re.split(r"(?<=\.)\s", entry.description)[0]
            index_rows.append((f"[`{name}`](#{name})", first_sentence))
    return {
        "index": format_table(("Command", "Purpose"), index_rows),
        "shared-options": format_table(PARAMETER_HEADINGS, shared_rows),
        "commands": "\n\n".join(format_command_section(entry, shared_rows) for entry in entries),
    }


@cache
def read_field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Returns the docstring below each field that `model` declares or inherits, as one line, by field name."""
    docstrings = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        (class_node,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(class_node, ast.ClassDef)
        for statement, next_statement in pairwise(class_node.body):
            match statement, next_statement:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings


def format_schema_type(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> str:
    """Returns the type and range in the JSON Schema `schema`, whose references are resolved in `definitions`."""
    if "$ref" in schema:
        return format_schema_type(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if alternatives := schema.get("anyOf") or schema.get("allOf"):
        return format_schema_type(alternatives[0], definitions)  # The other alternative is null.
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema["type"] == "object":
        return "section" if "properties" in schema else "mapping"
    if schema["type"] == "array":
        count_text = format_range(schema.get("minItems"), schema.get("maxItems"))
        item_type = format_schema_type(schema.get("items", {"type": "string"}), definitions)
        if item_type.startswith("`"):
            return f"list of {item_type}"
        return f"list of {count_text} items" if count_text else "list"
    type_name = TYPE_NAMES.get(schema.get("format", schema["type"]), schema["type"])
    range_text = format_range(schema.get("minimum"), schema.get("maximum"), schema.get("exclusiveMinimum"))
    if length_text := format_range(schema.get("minLength"), schema.get("maxLength")):
        range_text = f"{length_text} characters"
    return f"{type_name}, {range_text}" if range_text else type_name


def format_field_default(field: FieldInfo) -> str:
    """Returns the default of a configuration `field` in YAML syntax, `required`, or "" if it is unset or a section."""
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default in (None, (), {}) or isinstance(default, BaseModel):
        return ""
    if isinstance(default, tuple):
        return f"`[{', '.join(map(format_value, default))}]`"
    return f"`{format_value(default)}`"


def create_key_rows(model: type[BaseModel]) -> dict[str, KeyRow]:
    """Returns the row of each field of `model`, by key. A row's description is empty if the field has no docstring."""
    schema = model.model_json_schema()
    docstrings = read_field_docstrings(model)
    rows = {}
    for key, field in model.model_fields.items():
        value_type = format_schema_type(schema["properties"][key], schema.get("$defs", {}))
        rows[key] = KeyRow(f"`{key}`", value_type, format_field_default(field), docstrings.get(key, ""))
    return rows


def create_defaults_row() -> KeyRow:
    """Returns the row of `defaults`, which is no field of `Config`, because it is merged before validation."""
    excluded_keys = ", ".join(f"`{key}`" for key in CameraConfig.model_fields if key not in INHERITABLE_KEYS)
    description = f"Camera keys that apply to every camera that does not set them. Not allowed here: {excluded_keys}."
    return KeyRow("`defaults`", "section", "", description)


def group_key_rows() -> dict[str, list[KeyRow]]:
    """Returns the rows of all configuration keys by block name. The keys that all servers share are listed once."""
    groups = {
        "top-level": [*create_key_rows(Config).values(), create_defaults_row()],
        "login": list(create_key_rows(ServerConfig).values()),
    }
    for section_key, model in SECTION_TYPES.items():
        for key, row in create_key_rows(model).items():
            if key in ServerConfig.model_fields:
                continue
            block_name = get_camera_block_name(key) if model is CameraConfig else section_key
            groups.setdefault(block_name, []).append(row)
    return groups


def get_camera_block_name(key: str) -> str:
    """Returns the name of the block that lists the camera key `key`."""
    if key in ACCESS_KEYS:
        return "camera-connection"
    return "camera-frames" if key in FRAME_KEYS else "camera-tuning"


def replace_blocks(page_text: str, blocks: Mapping[str, str]) -> str:
    """Returns `page_text` with the contents of its generated blocks replaced by `blocks`.

    Raises `ValueError` unless the page has exactly one pair of markers for each of `blocks`.
    """
    marker_names = BLOCK_PATTERN.findall(page_text)
    if sorted(marker_names) != sorted(blocks):
        raise ValueError(f"The page has markers for {sorted(marker_names)}, but needs them for {sorted(blocks)}.")
    return BLOCK_PATTERN.sub(
        lambda match: f"<!-- BEGIN GENERATED: {match[1]} -->\n\n{blocks[match[1]]}\n\n<!-- END GENERATED -->", page_text
    )


def render_pages() -> dict[Path, str]:
    """Returns the up-to-date text of each reference page, by path."""
    key_blocks = {name: format_table(KEY_HEADINGS, rows) for name, rows in group_key_rows().items()}
    blocks_by_path = {
        REFERENCE_DIRECTORY / "commands.md": create_command_blocks(),
        REFERENCE_DIRECTORY / "configuration.md": key_blocks,
    }
    return {path: replace_blocks(path.read_text("utf-8"), blocks) for path, blocks in blocks_by_path.items()}


def main() -> None:
    """Writes each reference page that is out of date, and prints its path."""
    for path, text in render_pages().items():
        if text != path.read_text("utf-8"):
            path.write_text(text, "utf-8")
            print(f"Updated {path}")


if __name__ == "__main__":
    main()
