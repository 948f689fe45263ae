"""Usage: PYTHON scripts/check_add_on.py SUPERVISOR_CHECKOUT

Validates the add-on's files with the schemas in a checkout of Home Assistant's Supervisor. It also fails if the
Supervisor would log a warning, or would silently drop a key. PYTHON is the interpreter of a separate environment that
has the checkout's `requirements.txt`.
"""

import copy
import logging
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
MAX_WARNING_COUNT = 1000
Schema = Callable[[Any], Any]


def find_dropped_keys(document: Any, validated: Any, key_path: str) -> Iterator[str]:
    """Yields the path of each key or list item of `document` that the schema's result, `validated`, lacks."""
    if isinstance(document, dict):
        for key, value in document.items():
            if key in validated:
                yield from find_dropped_keys(value, validated[key], f"{key_path}.{key}")
            else:
                yield f"{key_path}.{key}"
    elif isinstance(document, list):
        if len(validated) < len(document):
            yield f"an item of {key_path}"
            return
        for index, item in enumerate(document):
            yield from find_dropped_keys(item, validated[index], f"{key_path}[{index}]")


def validate_document(name: str, document: Any, schema: Schema) -> list[str]:
    """Returns a message for the error that `schema` raises for `document`, or for each key that it drops."""
    try:
        validated = schema(copy.deepcopy(document))  # The Supervisor's migrations modify their argument.
    except import_module("voluptuous").Invalid as error:
        return [f"{name}: {error}"]
    return [f"The Supervisor drops {key_path}." for key_path in find_dropped_keys(document, validated, name)]


def validate_add_on() -> list[str]:
    """Returns the errors in the repository's description, the add-on's, its translations and its default options."""
    app_schemas = import_module("supervisor.apps.validate")
    read_file = import_module("supervisor.utils.common").read_json_or_yaml_file
    schemas_by_file = {
        "repository.yaml": import_module("supervisor.store.validate").SCHEMA_REPOSITORY_CONFIG,
        "config.yaml": app_schemas.SCHEMA_APP_CONFIG,
        "translations/en.yaml": app_schemas.SCHEMA_APP_TRANSLATIONS,
    }
    errors = []
    for file_name, schema in schemas_by_file.items():
        errors += validate_document(file_name, read_file(ROOT / file_name), schema)
    config = read_file(ROOT / "config.yaml")
    # The first argument, the running Supervisor, is used only for secrets and devices.
    options = import_module("supervisor.apps.options").AppOptions(None, config["schema"], "camtuner", "camtuner")
    return errors + validate_document("options", config["options"], options.validate)


def main() -> None:
    """Validates the add-on with the checkout that `sys.argv` names, and exits with the errors if there are any."""
    if len(sys.argv) != 2 or not Path(sys.argv[1], "supervisor/apps/validate.py").is_file():
        sys.exit(__doc__)
    sys.path.insert(0, sys.argv[1])
    warning_handler = BufferingHandler(MAX_WARNING_COUNT)
    logging.getLogger("supervisor").addHandler(warning_handler)
    errors = validate_add_on()
    errors += [record.getMessage() for record in warning_handler.buffer]
    if errors:
        sys.exit("\n".join(errors))
    print("The Supervisor accepts the add-on, with no warning and no dropped key.")


if __name__ == "__main__":
    main()
