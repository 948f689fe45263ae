"""Times one forward pass of the estimator, of the same network in eager PyTorch, and of DETR, each on one thread."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

import torch
from transformers import AutoModelForObjectDetection

from camtuner.cli.common import print_table
from camtuner.tools.demo import load_street_footage
from estimators.analytics import hub
from estimators.companions.networks.exporting import export_onnx
from estimators.onnx_sessions import open_session
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.runtime import QualityModel, estimate_with_models
from estimators.quality.views import create_views
from estimators.training.backbone import Backbone
from estimators.training.dense_layers import read_layers

ROUND_COUNT = 20
TIME_SLICE_S = 0.25
"""How long each forward pass is repeated in each round."""


def measure_median_durations_ms(functions: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Returns the median duration of a call to each of `functions`, by name.

    The functions run in round-robin order, so that a temporary slowdown of the machine affects all of them equally.
    """
    durations_ms = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for name, function in functions.items():
            end_time_s = time.perf_counter() + TIME_SLICE_S
            while (start_time_s := time.perf_counter()) < end_time_s:
                function()
                durations_ms[name].append(1000 * (time.perf_counter() - start_time_s))
    return {name: statistics.median(samples_ms) for name, samples_ms in durations_ms.items()}


def main() -> None:
    """Prints the median duration of a forward pass of the estimator, of its float32 versions and of DETR."""
    torch.set_num_threads(1)
    views = create_views(next(load_street_footage().iter_frames()))
    models = [QualityModel(path) for path in SHIPPED_MODEL_PATHS.values()]
    batch = torch.from_numpy(views[None])
    eager_network = torch.nn.Sequential(Backbone(pretrained=True), read_layers(SHIPPED_MODEL_PATHS["person"]))
    float32_model = export_onnx(eager_network, batch, "views", ["rank", "classes"])
    float32_session = open_session(float32_model.SerializeToString())
    _, detr = hub.load_pretrained_model(AutoModelForObjectDetection, "facebook/detr-resnet-50", "an object detector")
    detr = detr.cpu()
    forward_passes: dict[str, Callable[[], object]] = {
        "The estimator": lambda: estimate_with_models(models[:1], views),
        f"{len(models)} estimators together": lambda: estimate_with_models(models, views),
        "The same network in float32, in ONNX Runtime": lambda: float32_session.run(None, {"views": views[None]}),
        "The same network in float32, in eager PyTorch": lambda: eager_network(batch),
        "DETR in float32, at 640 x 480": lambda: detr(pixel_values=torch.ones(1, 3, 480, 640)),
    }
    with torch.inference_mode():
        medians_ms = measure_median_durations_ms(forward_passes)
    estimator_ms = medians_ms["The estimator"]
    rows = [(name, f"{median_ms:.1f}", f"{median_ms / estimator_ms:.1f}") for name, median_ms in medians_ms.items()]
    print_table(("Pass", "Median ms", "Times as long"), rows)


if __name__ == "__main__":
    main()
