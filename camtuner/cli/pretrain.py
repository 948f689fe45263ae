"""The `camtuner pretrain` command."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from camtuner.cli.common import JsonOption, print_json, save_plot_beside, show_progress_bar
from camtuner.cli.detection import RayOption
from camtuner.core.errors import InvalidInputError, require_extra

CORE_COUNT = len(os.sched_getaffinity(0))
IMAGE_SUMMARY_TEMPLATE = """\
Trained on {scenes} scenes in {seconds:.0f} s: {sarsa_steps_per_s} SARSA steps a second, on rewards interpolated from \
{fresh_evaluations_per_s} fresh estimator evaluations a second.
On the last fifth, it gained {gain_points:+.1f} estimated points with {previews:.0f} previews a scene; \
an empty agent, {empty_gain_points:+.1f} with {empty_previews:.0f}."""
EXPOSURE_SUMMARY_TEMPLATE = """\
The exposure weights continued from the shipped ones, with {exposure_trials} simulated trials in {exposure_scenes} of \
those scenes."""


def pretrain_on_footage(
    footage_paths: Annotated[
        list[Path],
        typer.Option("--footage", metavar="PATH", help="A video, or a directory of images. May be repeated."),
    ],
    output_path: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="The policy file to create."),
    ] = Path("pretrained.policy"),
    profile_path: Annotated[
        Path | None,
        typer.Option(
            "--profile", metavar="FILE", help="A file from `vc profile`, to also simulate other times of day."
        ),
    ] = None,
    policy_name: Annotated[
        Literal["dyna", "paper"],
        typer.Option("--policy", case_sensitive=False, help="The policy type, as in the configuration."),
    ] = "dyna",
    analytics: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The analytic to train for. May be repeated. [default: person]"),
    ] = None,
    scene_count: Annotated[int, typer.Option("--scenes", min=1, help="The number of scenes to train on.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random scenes.")] = 0,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(case_sensitive=False, help="Where the estimator runs.")
    ] = "auto",
    worker_count: Annotated[
        int,
        typer.Option("--workers", min=1, max=256, show_default="the number of CPUs", help="The number of processes."),
    ] = CORE_COUNT,
    ray_address: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a policy for the picture and exposure controls on footage, with no camera, for `qtable import`. Writes the
    policy file and a plot of its learning curve, and prints a summary.
    """
    # Imported here to keep them out of the daemon's memory, since it runs from the same program.
    from camtuner.tools.pretraining.curve import plot_learning_curve
    from camtuner.tools.pretraining.run import pretrain_policy, summarize_results

    if ray_address and device == "cuda":
        raise InvalidInputError("--ray uses the cluster's processors. Leave out --device.")
    with require_extra():
        used_device, results = pretrain_policy(
            footage_paths,
            profile_path,
            policy_name,
            analytics or ["person"],
            scene_count,
            seed,
            device,
            worker_count,
            ray_address,
            output_path,
            show_progress_bar,
        )
    curve_path = save_plot_beside(output_path, plot_learning_curve(results))
    summary = {"device": used_device, **summarize_results(results)}
    if as_json:
        print_json(summary)
        return
    print(IMAGE_SUMMARY_TEMPLATE.format(**summary))
    if summary["exposure_scenes"]:
        print(EXPOSURE_SUMMARY_TEMPLATE.format(**summary))
    print(f"Wrote {output_path}, and drew the learning curve in {curve_path}.")
    print("Copy the policy to the small PC, and run `camtuner qtable import` on it there.")
