"""Runs the audits of several cameras concurrently.

Each audit has a worker thread, so that no signal can interrupt it between switching the settings and restoring them.
"""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from camtuner.config.schema import Config
from camtuner.core.clock import SystemClock
from camtuner.core.progress import ProgressCallback
from camtuner.tools.audit.lease_client import ensure_daemon_running
from camtuner.tools.audit.run import Audit

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_audits_concurrently(
    audits: Sequence[Audit],
    config: Config,
    config_path: Path,
    seed: int | None,
    report_progress: ProgressCallback,
    print_message: Callable[[str], None],
) -> None:
    """Collects the measurements of all `audits` concurrently, each with a random generator derived from `seed`.

    SIGINT, SIGTERM or SIGHUP makes each audit stop early and restore its camera.
    """

    def run_audit(audit: Audit, rng: np.random.Generator) -> None:
        """Collects one audit's measurements. With several audits, its messages start with the camera's name."""

        def report_audit_progress(completed: float, total: float) -> None:
            """Stores this audit's completed fraction, and reports the sum over all audits as the overall progress."""
            completed_fractions[audit] = completed / total
            report_progress(sum(completed_fractions.values()), len(audits))

        prefix = f"{audit.camera.name}: " if len(audits) > 1 else ""
        audit.collect_measurements(clock, rng, report_audit_progress, lambda message: print_message(prefix + message))

    def handle_stop_signal(*_: object) -> None:
        """Ignores any further stop signals, and sets the clock's stop event, which ends every audit."""
        for signal_number in STOP_SIGNALS:  # A second signal must not interrupt this handler.
            signal.signal(signal_number, signal.SIG_IGN)
        clock.stop_event.set()

    clock = SystemClock()
    completed_fractions: dict[Audit, float] = {}
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_stop_signal) for signal_number in STOP_SIGNALS
    }
    try:
        with ensure_daemon_running(config, config_path, print_message), ThreadPoolExecutor(len(audits)) as executor:
            rngs = np.random.default_rng(seed).spawn(len(audits))
            list(executor.map(run_audit, audits, rngs))  # Consuming the results raises any audit's exception.
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
