"""The `camtuner estimator try` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from camtuner.cameras.base import sanitize_text
from camtuner.cli.common import FrigateUserOption, JsonOption, print_json, print_table
from camtuner.cli.detection import DETECTOR_HELP, MinConfidenceOption, validate_min_confidence
from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.files import write_output_file

if TYPE_CHECKING:
    from camtuner.integrations.frigate.setup import FrigateSetup

FRIGATE_MIN_CONFIDENCE = 0.4
"""The default of `--confident`. Frigate drops the detections with a lower confidence."""


def preview_detections(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=DETECTOR_HELP)],
    image_path: Annotated[Path, typer.Argument(metavar="IMAGE", help="The image to run the detector on.")],
    output_path: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The JPEG to write. [default: ./IMAGE-found.jpg]"),
    ] = None,
    min_confidence: MinConfidenceOption = FRIGATE_MIN_CONFIDENCE,
    frigate_url: Annotated[
        str | None,
        typer.Option(
            "--from-frigate", metavar="URL", help="Read the model's keys from Frigate, and save them beside the model."
        ),
    ] = None,
    frigate_username: FrigateUserOption = "admin",
    certificate_sha256: Annotated[
        str | None, typer.Option(metavar="HEX", help="The SHA-256 fingerprint of Frigate's certificate.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a detector's boxes on an image, to check that the model loads correctly. The command saves the result as a
    JPEG and prints each box.
    """
    from camtuner.core.imaging.drawing import draw_boxes
    from camtuner.core.imaging.footage import read_image
    from camtuner.core.imaging.jpeg import encode_jpeg
    from estimators.analytics.model_files.detector import FileDetector
    from estimators.analytics.spec import AnalyticSpec

    validate_min_confidence(min_confidence)
    image = read_image(image_path)
    output_path = output_path or Path(f"{image_path.stem}-found.jpg")
    if output_path.suffix.lower() not in (".jpg", ".jpeg") or output_path.resolve() == image_path.resolve():
        raise InvalidInputError("Give --output a name of its own that ends in .jpg.")
    if frigate_url:
        _save_model_keys_from_frigate(model, frigate_url, frigate_username, certificate_sha256)
    with require_extra():
        analytic = AnalyticSpec(model).load()
    detections = analytic.find(image).filter_by_confidence(min_confidence)
    rows = list(zip(detections.names.tolist(), detections.confidences.tolist(), detections.boxes.tolist(), strict=True))
    rows.sort(key=lambda row: -row[1])  # The highest confidence comes first.
    captioned_boxes = [(box, f"{name} {confidence:.2f}") for name, confidence, box in rows]
    write_output_file(output_path, encode_jpeg(draw_boxes(image, captioned_boxes), 92))

    model_keys = analytic.keys.model_dump(exclude_defaults=True) if isinstance(analytic, FileDetector) else {}
    if as_json:
        json_rows = [{"name": name, "confidence": confidence, "box": box} for name, confidence, box in rows]
        print_json({"model": model_keys, "found": json_rows, "picture": str(output_path)})
        return
    if model_keys:
        print("Run with", ", ".join(f"{key}: {value}" for key, value in model_keys.items()) + ".")
    if rows:
        table_rows = [(name, f"{confidence:.2f}", *map(round, box)) for name, confidence, box in rows]
        print_table(("Name", "Confidence", "Left", "Top", "Width", "Height"), table_rows)
    print(
        f"Drew {len(rows)} of at least {min_confidence:g} in {output_path}. "
        "Check that the boxes are on the right objects."
    )


def _save_model_keys_from_frigate(model: str, frigate_url: str, username: str, certificate_sha256: str | None) -> None:
    """Fetches the `model` section of Frigate's configuration, and saves it as a YAML file beside the file `model`.

    Raises `InvalidInputError` if that YAML file exists or `model` is not a model file. Keys that do not fit the model
    also raise an error, and are not saved.
    """
    from camtuner.cli.frigate import connect_to_frigate
    from camtuner.cli.prompts import Prompter
    from estimators.analytics.model_files.detector import FileDetector
    from estimators.analytics.model_files.keys import ModelKeys, get_keys_path
    from estimators.analytics.spec import MODEL_SUFFIXES

    if not model.lower().endswith(MODEL_SUFFIXES):
        raise InvalidInputError(f"--from-frigate is for a file whose name ends in one of {', '.join(MODEL_SUFFIXES)}.")
    keys_path = get_keys_path(Path(model))
    if keys_path.exists():
        raise InvalidInputError(f"{keys_path} has this model's keys already. Delete it, or leave out --from-frigate.")
    frigate = connect_to_frigate(frigate_url, username, certificate_sha256, Prompter(sys.stdin.isatty()))
    frigate_model = _select_frigate_model(frigate.setup, Path(model).name)
    frigate_keys = {key: frigate_model.get(key) for key in ModelKeys.model_fields if key != "labelmap_path"}
    if not any(frigate_keys.values()):
        raise InvalidInputError(f"Frigate's configuration describes no model. Write the keys in {keys_path} yourself.")
    keys = ModelKeys.from_dict(frigate_keys, "Frigate")
    FileDetector(Path(model), keys=keys)  # Raises if the keys are another model's, so that they are not saved.
    write_output_file(keys_path, keys.to_yaml().encode())
    print(f"Saved Frigate's keys as {keys_path}, which every command now reads.", file=sys.stderr)
    if not keys.labelmap:
        print(
            "Frigate shows no labels for this model. Unless the model names its classes, copy its label file beside "
            f"it, and name that file as `labelmap_path` in {keys_path}.",
            file=sys.stderr,
        )


def _select_frigate_model(setup: "FrigateSetup", file_name: str) -> dict[str, Any]:
    """Returns the keys of Frigate's model in the file `file_name`, or else of its default model.

    Prints a warning if Frigate has several model files and none has that name.
    """
    if matching_model := setup.find_model(file_name):
        return matching_model
    model_paths = dict.fromkeys(sanitize_text(str(model.get("path"))) for model in setup.models)
    if len(model_paths) > 1:
        default_path = sanitize_text(str(setup.model.get("path")))
        print(
            f"None of Frigate's models is named {file_name}, so the keys are those of {default_path}. If it is another "
            f"one, delete the saved keys, and give the file that name: {', '.join(model_paths)}.",
            file=sys.stderr,
        )
    return setup.model
