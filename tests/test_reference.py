from typing import Annotated, Literal, get_args

import pytest
import typer
from pydantic import BaseModel, Field

from camtuner.cli.main import COMMANDS, create_cli_app
from camtuner.config.schema import Config
from camtuner.config.section import Section
from scripts.generate_reference import (
    create_key_rows,
    group_key_rows,
    list_command_entries,
    render_pages,
    replace_blocks,
)


class ExampleSection(Section):
    timeout_s: float = Field(5.0, gt=0, le=20)
    """The timeout
    of each request."""
    mode: Literal["tune", "observe"]


def list_nested_models(annotation):
    """Returns every pydantic model that is reachable from the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        field_types = [field.annotation for field in annotation.model_fields.values()]
        return [annotation, *(model for field_type in field_types for model in list_nested_models(field_type))]
    return [model for argument in get_args(annotation) for model in list_nested_models(argument)]


def test_reference_pages_are_current():
    stale_names = [path.name for path, text in render_pages().items() if path.read_text("utf-8") != text]
    assert not stale_names, "Run `python scripts/generate_reference.py`."


@pytest.mark.parametrize("command_name", COMMANDS)
def test_every_command_and_parameter_has_description(command_name):
    entries = list_command_entries(create_cli_app(command_name))
    assert [entry.name for entry in entries if not entry.description] == []
    assert [f"{entry.name} {row.syntax}" for entry in entries for row in entry.rows if not row.description] == []


def test_every_configuration_key_is_listed_with_description():
    listed_rows = {row for rows in group_key_rows().values() for row in rows}
    for model in set(list_nested_models(Config)):
        for key, row in create_key_rows(model).items():
            assert row.description, f"{model.__name__}.{key} has no docstring."
            assert row in listed_rows, f"{model.__name__}.{key} is in no table."


def test_key_rows_show_type_default_and_docstring():
    rows = create_key_rows(ExampleSection)
    assert rows["timeout_s"] == ("`timeout_s`", "number, above 0, at most 20", "`5`", "The timeout of each request.")
    assert rows["mode"] == ("`mode`", "`tune`, `observe`", "required", "")


def test_parameter_rows_show_syntax_default_and_help():
    app = typer.Typer(add_completion=False)

    @app.command()
    def run_example(
        paths: Annotated[list[str], typer.Argument(metavar="PATH", help="The inputs.")],
        day_count: Annotated[int, typer.Option("--days", "-d", min=1, max=9, help="Ignored with --all.")] = 7,
        name: Annotated[str | None, typer.Option(metavar="NAME", help="The name. [default: detected]")] = None,
        seed: Annotated[int, typer.Option(min=0)] = 0,
        is_internal: Annotated[bool, typer.Option(hidden=True)] = False,
    ):
        pass

    (entry,) = list_command_entries(app)
    assert entry.rows == [
        ("`PATH...`", "required", "The inputs."),
        ("`--days, -d N`", "`7`", "Ignored with `--all`. Range: 1 to 9."),
        ("`--name NAME`", "detected", "The name."),
        ("`--seed N`", "`0`", ""),
    ]


def test_replace_blocks_preserves_surrounding_text():
    template = "Before\n<!-- BEGIN GENERATED: keys -->\n\n{}\n\n<!-- END GENERATED -->\nAfter\n"
    assert replace_blocks(template.format("old"), {"keys": r"new \1"}) == template.format(r"new \1")


def test_replace_blocks_rejects_missing_marker():
    with pytest.raises(ValueError, match="keys"):
        replace_blocks("No markers", {"keys": "new"})
