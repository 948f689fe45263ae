"""The `camtuner demo` command."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from camtuner.cli.common import format_journal_entry, validate_positive
from virtual_camera.imaging.weather import WEATHERS, get_weather


def run_demo(
    footage_path: Annotated[
        Path | None, typer.Option("--footage", metavar="PATH", help="Your own video or directory of images.")
    ] = None,
    duration_s: Annotated[
        float,
        typer.Option(
            "--duration",
            metavar="S",
            callback=validate_positive,
            help="The total time, divided among the lighting conditions.",
        ),
    ] = 60,
    lighting: Annotated[
        str | None, typer.Option("--light", help=f"Use only this lighting condition: {', '.join(WEATHERS)}.")
    ] = None,
    analytics: Annotated[
        Literal["person", "car", "face"],
        typer.Option(
            case_sensitive=False,
            help="What to tune for. Without --footage, person draws pedestrians, and the others play a street clip.",
        ),
    ] = "person",
    output_directory: Annotated[
        Path, typer.Option("--output", metavar="DIR", help="The directory for the before/after image and the state.")
    ] = Path("camtuner-demo"),
) -> None:
    """Watch the whole system tune a virtual camera through changing light. Prints each event, serves the web page and
    saves a before/after image.
    """
    from camtuner.core.imaging.footage import Footage
    from camtuner.tools.demo import Demo

    get_weather(lighting or "clear")  # Rejects an unknown --light before anything starts.
    footage = Footage(footage_path) if footage_path else None
    demo = Demo(footage, output_directory, analytics)
    print("Real footage; simulated light and camera controls.", flush=True)
    if demo.has_drawn_pedestrians:
        print("The pedestrians are drawn over one frame of it.", flush=True)
    print(f"Watch it at {demo.page_url}", flush=True)
    demo.run(
        duration_s,
        on_event=lambda entry: print(format_journal_entry(entry), flush=True),
        on_lighting_change=lambda name: print(f"\nThe light is now: {name}", flush=True),
        fixed_lighting=lighting,
    )
    print(f"\nBefore and after: {demo.comparison_path}")
    print(f"What it learnt:   camtuner qtable show --config {shlex.quote(str(demo.config_path))}")
