"""Records every write and event of seeded, simulated days, so that two versions of the controller can be compared.

    python -m benchmarks.traces OUTPUT_DIRECTORY FOOTAGE...

Each case runs the real session, guard, store and shipped models on one of the bench's simulated cameras, and writes one
text file. A line has the time, the lighting phase, the event's kind and reason code, and the changed settings. The
wording of messages is left out, so `diff -r` of two output directories shows only changes of behaviour. Only
labelled subjects move, so footage without labels shows no motion blur.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from camtuner.config.camera import CameraConfig
from camtuner.core.clock import SimulatedClock
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.ids import EXPOSURE_CONTROLS
from camtuner.core.events import EventKind, JournalEntry
from camtuner.daemon.context import CameraContext
from camtuner.daemon.session import CameraSession
from camtuner.store import Store
from camtuner.tools.bench.camera import SiteCamera
from camtuner.tools.bench.decision_loop import poll_session, run_decisions
from camtuner.tools.bench.estimator_cache import EstimatorCache
from camtuner.tools.bench.run_size import FULL_RUN_SIZE
from camtuner.tools.bench.scenario import Scenario
from camtuner.tools.bench.schedule import PHASES, get_phase, iter_decision_times
from camtuner.tools.bench.site import Site
from camtuner.tools.bench.speeds import get_median_speed
from estimators.labels.discovery import load_label_set
from estimators.quality import exposure
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.training.labelling.sources import load_footage_source

VARIANT_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "picture": {"locked": EXPOSURE_CONTROLS},
    "paper": {"policy": "paper", "writes_per_day": 20_000},
}


@dataclass(frozen=True)
class TraceCase:
    """The configuration, simulated camera and duration of one trace."""

    variant: str
    """A key of `VARIANT_OPTIONS`."""
    camera_index: int
    day_count: int


CASES = (
    *(TraceCase("default", camera_index, day_count=2) for camera_index in range(4)),
    *(TraceCase("picture", camera_index, day_count=1) for camera_index in range(2)),
    TraceCase("paper", 0, day_count=1),
)


def record_trace(footage_paths: Sequence[Path], case: TraceCase) -> list[JournalEntry]:
    """Runs a camera session on the simulated camera of `case`, and returns the journal entries that it emits."""
    cv2.setNumThreads(1)
    footage_path = footage_paths[case.camera_index % len(footage_paths)]
    config = CameraConfig(name="trace", url="http://trace.invalid", **VARIANT_OPTIONS[case.variant])
    clock = SimulatedClock(0)
    entries: list[JournalEntry] = []
    with TemporaryDirectory() as directory, closing(Store(Path(directory, "state"))) as store:
        labels = load_label_set(footage_path, None, "person")
        source = load_footage_source(footage_path, labels, ("person",), Path(directory), lambda *_: None)
        scenario = Scenario(source, case.camera_index, FULL_RUN_SIZE.choosing_frames, FULL_RUN_SIZE.scored_frames)
        camera = SiteCamera(Site(scenario, get_median_speed("person", case.camera_index)), clock)
        rng = np.random.default_rng(case.camera_index)
        estimator_cache = EstimatorCache()
        estimate = estimator_cache.load_estimator(SHIPPED_MODEL_PATHS["person"])
        estimate_exposure = estimator_cache.load_estimator(exposure.MODEL_PATH)
        context = CameraContext(config, camera, estimate, store, clock, rng, entries.append, estimate_exposure)
        session = CameraSession(context)
        decision_times_s = iter_decision_times(case.day_count * len(PHASES))
        run_decisions(partial(poll_session, session, clock), clock, decision_times_s)
    return entries


def format_entry(entry: JournalEntry) -> str:
    """Returns the trace line for `entry`: its time, lighting phase, event kind, reason code and changed settings."""
    event = entry.event
    change = format_change(event.old, event.new)
    return f"{entry.at_s:9.1f} {get_phase(entry.at_s):10} {event.kind} {event.code} {change}".rstrip()


def main() -> None:
    """Simulates each of `CASES` in a process pool, writes its journal entries to a text file in the output directory,
    and prints its event and write counts.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument(
        "footage", type=Path, nargs="+", help="videos or image directories, one for each camera in turn"
    )
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as executor:
        traces = executor.map(partial(record_trace, arguments.footage), CASES)
        for case, entries in zip(CASES, traces, strict=True):
            path = arguments.output_directory / f"{case.variant}-{case.camera_index}.txt"
            path.write_text("".join(f"{format_entry(entry)}\n" for entry in entries))
            write_count = sum(
                entry.event.kind in (EventKind.WRITE, EventKind.UNDO, EventKind.RESTORE) for entry in entries
            )
            print(f"{path}: {len(entries)} events, {write_count} writes", flush=True)


if __name__ == "__main__":
    main()
