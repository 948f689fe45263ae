"""Measures whether `camtuner audit` detects a real gain, and how often it reports a gain that does not exist.

Usage: python -m benchmarks.audit CONFIG DETECTOR [CATEGORY]. CONFIG must define one camera. That camera is audited
once with the command's defaults, and then as a placebo with each of twenty seeds.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from camtuner.cli.audit import DEFAULT_FRAMES_PER_BLOCK, DEFAULT_PAIR_COUNT
from camtuner.cli.detection import load_detector_model
from camtuner.config.loading import load_config
from camtuner.config.schema import Config
from camtuner.tools.audit.blocks import AuditDesign
from camtuner.tools.audit.concurrency import run_audits_concurrently
from camtuner.tools.audit.detection import AuditDetector
from camtuner.tools.audit.run import Audit
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD

PLACEBO_COUNT = 20


def run_audit(config: Config, config_path: Path, detector: AuditDetector, seed: int, *, is_placebo: bool) -> str:
    """Audits the only camera in `config` with the random `seed`, prints the result, and returns its verdict."""
    camera = config.select_single_camera(None)
    design = AuditDesign(DEFAULT_PAIR_COUNT, DEFAULT_FRAMES_PER_BLOCK, camera.settle_s, is_placebo)
    audit = Audit(config, config_path, camera, design, detector)
    run_audits_concurrently([audit], config, config_path, seed, lambda *_: None, lambda _: None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        result = audit.evaluate(Path(temporary_directory), lambda *_: None)
    print(f"Seed {seed}, {result.comparison_text}: {result.verdict}", *result.format_rows(), flush=True)
    return result.verdict


def main() -> None:
    """Audits the configured camera once and then as a placebo `PLACEBO_COUNT` times, and prints the verdicts."""
    config_path = Path(sys.argv[1])
    model_name = sys.argv[2]
    categories = tuple(sys.argv[3:] or ["person"])
    config = load_config(config_path)
    model = load_detector_model(model_name, categories)
    detector = AuditDetector(model_name, model, categories, DEFAULT_CONFIDENCE_THRESHOLD)

    run_audit(config, config_path, detector, 0, is_placebo=False)
    placebo_verdicts = [
        run_audit(config, config_path, detector, seed, is_placebo=True) for seed in range(1, PLACEBO_COUNT + 1)
    ]
    print("Placebos:", Counter(placebo_verdicts))


if __name__ == "__main__":
    main()
