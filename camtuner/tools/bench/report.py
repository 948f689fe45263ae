"""Renders the report as one self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
from jinja2 import Environment, FileSystemLoader

from camtuner.core.controls.shutter import format_shutter
from camtuner.core.imaging.drawing import BOX_COLOUR
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.tools.bench.methods import CAMTUNER_METHOD, FACTORY_METHOD
from camtuner.tools.bench.plots import encode_png, plot_timeline
from camtuner.tools.bench.results import DETECTION_SCORE_NAME, CameraResult, CameraSettings, MethodRun
from camtuner.tools.bench.schedule import INITIAL_DECISION_COUNT, PHASE_DURATION_S, PHASES
from camtuner.tools.bench.scoring import ImageSample, Scorer
from camtuner.tools.bench.site import Site
from camtuner.tools.bench.summary import MethodSummary
from camtuner.tools.bench.tables import COLUMNS_BY_TABLE, describe_fixed_limit_leads, format_table
from camtuner.tools.sensor_controls import to_control_values


class ExampleImage(NamedTuple):
    """An image for the report, as a data URL, with its caption."""

    caption: str
    url: str


def render_examples(
    site: Site, scorer: Scorer, run: MethodRun, min_confidence: float, *, should_mask_subjects: bool = False
) -> list[ExampleImage]:
    """Returns two images for the middle of each lighting phase: at factory settings and at the settings of `run`.

    They show the scored frame with the most subjects, with a box for each detection of at least `min_confidence`.
    With `should_mask_subjects`, each labelled box is filled with its mean colour, so that the report contains no face.
    """
    frame = max(site.scenario.scored_frames, key=lambda frame: frame.ground_truth.subject_count)
    examples = []
    for phase_index, phase in enumerate(PHASES):
        time_s = (phase_index + 0.5) * PHASE_DURATION_S
        for name, settings in ((FACTORY_METHOD, site.factory_settings), (CAMTUNER_METHOD, run.get_settings(time_s))):
            capture = site.create_capture(frame, time_s, settings.exposure)
            image = site.render_image(capture, settings.adjustment)
            if should_mask_subjects:
                for left, top, width, height in frame.ground_truth.boxes.round().astype(int).tolist():
                    region = image[max(top, 0) : top + height, max(left, 0) : left + width]
                    region[:] = region.mean((0, 1))
            findings = scorer.get_findings(ImageSample(capture, settings.adjustment))
            confident_boxes = findings.boxes[findings.confidences >= min_confidence]
            for box in confident_boxes.round().astype(int).tolist():
                cv2.rectangle(image, box, BOX_COLOUR, 2)
            caption = f"{phase}: {name}, {_describe_settings(settings, site.factory_settings)}"
            examples.append(ExampleImage(caption, _create_data_url("jpeg", encode_jpeg(image))))
    return examples


def render_report(
    metadata: Mapping[str, object],
    summaries: Mapping[str, MethodSummary],
    results: Mapping[str, Sequence[CameraResult]],
    gains_png: bytes,
    examples: Sequence[ExampleImage],
) -> str:
    """Returns the HTML report, with its tables, charts and example images embedded."""
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    fleet_shutter_s = metadata.get("fleet_shutter_s")
    score_name = str(metadata["score"])
    return environment.get_template("report.html").render(
        run=metadata,
        camtuner=summaries[CAMTUNER_METHOD],
        tables={name: format_table(columns, summaries, score_name) for name, columns in COLUMNS_BY_TABLE.items()},
        is_recognition=score_name != DETECTION_SCORE_NAME,
        fixed_limit_summary=describe_fixed_limit_leads(summaries),
        fleet_shutter=format_shutter(fleet_shutter_s) if isinstance(fleet_shutter_s, float) else None,
        initial_decision_count=INITIAL_DECISION_COUNT,
        gains_url=_create_data_url("png", gains_png),
        timeline_url=_create_data_url("png", encode_png(plot_timeline(results, summaries, score_name))),
        examples=examples,
    )


def _describe_settings(settings: CameraSettings, factory_settings: CameraSettings) -> str:
    """Returns a caption with the shutter limit and every other control that differs from `factory_settings`."""
    values = to_control_values(settings.exposure) | settings.adjustment._asdict()
    factory_values = to_control_values(factory_settings.exposure) | factory_settings.adjustment._asdict()
    shutter_limit = values.pop("shutter")
    changes = [f"{name} {value}" for name, value in values.items() if value != factory_values[name]]
    return ", ".join([f"shutter {shutter_limit}", *changes])


def _create_data_url(image_format: str, data: bytes) -> str:
    """Returns a `data:image/...` URL that embeds the `image_format` file `data` as Base64."""
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
