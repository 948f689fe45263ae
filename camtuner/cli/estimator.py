"""The `camtuner estimator` commands, which train, test and serve the quality estimators."""

from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import JsonOption, print_json, print_table, wait_for_stop
from camtuner.cli.detection_preview import preview_detections
from camtuner.cli.labelling import label_footage
from camtuner.cli.training import evaluate_quality_estimator, train_quality_estimator
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS, get_metric_name, resolve_model_path
from estimators.quality.views import create_views
from estimators.service.keys import generate_key_files, read_key
from estimators.service.protocol import DEFAULT_ADDRESS

app = typer.Typer(help="Train, test and run quality estimators.", no_args_is_help=True)
app.command("label")(label_footage)
app.command("train")(train_quality_estimator)
app.command("evaluate")(evaluate_quality_estimator)
app.command("try")(preview_detections)


@app.command("score")
def score_images(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE", help="The images to score.")],
    analytics: Annotated[
        str, typer.Option(metavar="NAME", help="The name of a shipped estimator, or an .onnx file.")
    ] = "person",
    as_json: JsonOption = False,
) -> None:
    """Estimate how well an analytic would perform on each image. The command prints a quality and a ranking score for
    each image.
    """
    from camtuner.core.imaging.footage import read_image
    from estimators.quality.runtime import QualityModel

    model_path = resolve_model_path(analytics)
    model = QualityModel(model_path)
    estimates = model.estimate(create_views(read_image(Path(image_path))) for image_path in images)
    rows = [
        (image_path, round(estimate.quality, 2), round(estimate.score, 2))
        for image_path, estimate in zip(images, estimates, strict=True)
    ]
    if as_json:
        print_json([{"image": image_path, "quality": quality, "rank": rank} for image_path, quality, rank in rows])
    else:
        print_table(("Image", "Quality", "Rank"), rows)
        print(
            f"Quality runs from 0 to {model.class_count - 1}. "
            f"Rank, in points of {get_metric_name(model_path.stem)}, compares images of one scene."
        )


@app.command("serve")
def serve_quality_estimators(
    listen_address: Annotated[
        str, typer.Option("--listen", metavar="ADDRESS", help="The ZeroMQ address to listen on.")
    ] = DEFAULT_ADDRESS,
    analytics: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="The name of a shipped estimator, or an .onnx file. Repeat the option for several. [default: all "
            "shipped estimators]",
        ),
    ] = None,
    key_path: Annotated[
        Path | None,
        typer.Option(
            "--key",
            metavar="FILE",
            help="The server.key file from `estimator keys`. It is required unless the address is loopback.",
        ),
    ] = None,
) -> None:
    """Run the estimator service by itself, over ZeroMQ, until stopped."""
    from estimators.service.server import load_models, serve_in_background

    models = load_models(analytics or SHIPPED_MODEL_PATHS)
    server_key = read_key(key_path, "server") if key_path else None
    with serve_in_background(models, listen_address, server_key) as bound_address:
        print(f"Serving estimates. Set `estimator: {bound_address}` in the configuration.", flush=True)
        wait_for_stop()


@app.command("keys")
def generate_service_keys(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The directory in which to create server.key and client.key.")
    ],
) -> None:
    """Create the two secret keys that let daemons use an estimator on another machine."""
    server_key_path, client_key_path = generate_key_files(directory)
    print(
        f"Give {server_key_path} to `camtuner estimator serve --key`, "
        f"and {client_key_path} to each daemon as `estimator_key`."
    )
