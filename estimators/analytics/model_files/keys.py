"""Reads the properties that a model file does not record, using the keys of Frigate's `model` configuration section."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from camtuner.core.errors import InvalidInputError
from estimators.labels.text import read_text_file

CaseInsensitive = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
ModelType = Literal["yolo-generic", "yolox", "yolonas", "dfine", "rfdetr", "ssd"]
InputRange = Literal["int", "float", "float_denorm"]
"""The range of input pixel values: `int` is bytes, `float` is 0 to 1, and `float_denorm` is floats from 0 to 255."""
FRIGATE_DEFAULTS = {"input_pixel_format": "rgb"}
"""Defaults that apply to a `model` section of Frigate's. The other keys are inferred from the model file."""
IGNORED_KEYS = ("path", "attributes_map")


class ModelKeys(BaseModel):
    """The configuration of a model file: its type, input format and class names. None means unspecified."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    model_type: Annotated[ModelType | None, CaseInsensitive] = None
    input_dtype: Annotated[InputRange | None, CaseInsensitive] = None
    input_pixel_format: Annotated[Literal["rgb", "bgr"] | None, CaseInsensitive] = None
    input_tensor: Annotated[Literal["nchw", "nhwc"] | None, CaseInsensitive] = None
    width: int | None = Field(None, ge=32, le=4096)
    height: int | None = Field(None, ge=32, le=4096)
    labelmap_path: Path | None = None
    labelmap: dict[int, str] = {}

    @classmethod
    def from_dict(cls, keys: dict[str, Any], source: object) -> "ModelKeys":
        """Returns the model configuration in `keys`, skipping empty values and `IGNORED_KEYS`.

        Raises `InvalidInputError`, naming `source` as the origin, for an unknown key or an invalid value.
        """
        try:
            return cls.model_validate({key: value for key, value in keys.items() if key not in IGNORED_KEYS and value})
        except ValidationError as error:
            first_error = error.errors()[0]
            if first_error["type"] == "extra_forbidden":
                reason = f"there is no such key. Use {', '.join(cls.model_fields)}"
            else:
                reason = first_error["msg"].replace("Input", "it")
            raise InvalidInputError(f"{source}, `{first_error['loc'][0]}`: {reason}.") from None

    def to_yaml(self) -> str:
        """Returns the keys that differ from their defaults, as YAML."""
        return yaml.safe_dump(self.model_dump(mode="json", exclude_defaults=True), sort_keys=False, allow_unicode=True)


def get_keys_path(model_path: Path) -> Path:
    """Returns the path of the YAML file that configures a model: `model_path` with `.yaml` appended."""
    return model_path.with_name(f"{model_path.name}.yaml")


def read_model_keys(model_path: Path) -> ModelKeys:
    """Returns the model configuration in the YAML file beside `model_path`, or empty `ModelKeys` if there is no file.

    The keys may be at the top level, or under `model` as in Frigate's configuration. The class names in the file
    `labelmap_path` are merged into `labelmap`, whose own entries take precedence. Raises `InvalidInputError` if either
    file is invalid.
    """
    path = get_keys_path(model_path)
    if not path.exists():
        return ModelKeys()
    try:
        values = _convert_keys_to_lower_case(yaml.safe_load(read_text_file(path)) or {})
        if "cameras" in values and "model" not in values:
            raise InvalidInputError(
                f"{path} leaves the model to Frigate. Delete it, and use `estimator try --from-frigate`."
            )
        if "model" in values:
            values = FRIGATE_DEFAULTS | _convert_keys_to_lower_case(values["model"])
        keys = ModelKeys.from_dict(values, path)
    except (yaml.YAMLError, AttributeError):
        raise InvalidInputError(
            f"{path} is not a set of `key: value` lines. Correct it, and indent with spaces."
        ) from None
    if keys.labelmap_path:
        keys.labelmap = _read_labelmap(path, keys.labelmap_path) | keys.labelmap
        keys.labelmap_path = None
    return keys


def _convert_keys_to_lower_case(mapping: Any) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in mapping.items()}


def _read_labelmap(keys_path: Path, labelmap_path: Path) -> dict[int, str]:
    """Returns the class names by index, from a file with one name on each line.

    Either every line starts with its index, or the lines are numbered from 0. `labelmap_path` is relative to the
    directory of `keys_path`. Its file name alone is also tried there, since Frigate's paths are inside its container.
    Raises `InvalidInputError` if the file is missing, or has both unnumbered and empty lines.
    """
    candidate_paths = (keys_path.parent / labelmap_path, keys_path.parent / labelmap_path.name)
    path = next(filter(Path.is_file, candidate_paths), None)
    if not path:
        raise InvalidInputError(
            f"{keys_path} names the labels {labelmap_path}, which are not there. Copy them beside the model."
        )
    lines = read_text_file(path).strip().splitlines()
    matches = [re.fullmatch(r"\s*(\d+)[\s:,;]+(\S.*?)\s*", line) for line in lines if line.strip()]
    if all(matches):
        return {int(match[1]): match[2] for match in filter(None, matches)}
    if len(matches) < len(lines):
        raise InvalidInputError(
            f"{path} has empty lines, which may or may not be classes. Remove them, or number each name."
        )
    return dict(enumerate(map(str.strip, lines)))
