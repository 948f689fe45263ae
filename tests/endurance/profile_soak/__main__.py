"""Runs the soak for every protocol and seed, and prints each result."""

import io
import os
import sys
import traceback
from contextlib import redirect_stdout
from itertools import product
from tempfile import TemporaryDirectory

import cv2

from tests.endurance.profile_soak.scenario import Scenario
from tests.endurance.profile_soak.simulation import run_soak
from tests.vendors import PROTOCOLS

LOG_TAIL_LINE_COUNT = 60


def report_scenario(scenario):
    """Runs the soak `scenario`, with its progress on stderr, and returns whether it passed. Prints its event counts, or
    on failure the end of its log and the traceback.
    """

    def show_progress(day_count):
        """Overwrites the current line of stderr with the scenario and its number of completed days."""
        print(f"{scenario}: day {day_count} of {scenario.day_count}", end="\r", file=sys.stderr, flush=True)

    log = io.StringIO()
    try:
        with redirect_stdout(log):
            counts = run_soak(scenario, show_progress)
    except Exception:  # noqa: BLE001 (the traceback is printed, and the other scenarios still run)
        log_tail = log.getvalue().splitlines()[-LOG_TAIL_LINE_COUNT:]
        print(f"{scenario}: FAILED after:", *log_tail, traceback.format_exc(), sep="\n", flush=True)
        return False
    print(f"{scenario}: passed. {dict(sorted(counts.items()))}", flush=True)
    return True


def main(day_count=5, seed_count=6):
    """Runs the day/night profile soak for every protocol and seed, prints the results, and returns the exit status: 0
    if all passed, otherwise 1.

    Six seeds cover every combination of `INITIAL_VALUES` with and without manual edits.
    """
    cv2.setNumThreads(1)
    scenarios = [Scenario(protocol, seed, day_count) for seed, protocol in product(range(seed_count), PROTOCOLS)]
    with TemporaryDirectory() as state_home:
        os.environ["XDG_STATE_HOME"] = state_home  # The drivers keep login counts and session tokens there.
        passed_count = sum(map(report_scenario, scenarios))
    print(f"{passed_count} of {len(scenarios)} runs passed.")
    return 0 if passed_count == len(scenarios) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
