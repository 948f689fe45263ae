"""The daemon's main loop: it locks the state directory, tunes every camera until stopped, and reloads on request."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from camtuner.config.loading import load_config
from camtuner.config.schema import Config
from camtuner.core.errors import CamtunerError, InvalidInputError, as_camtuner_error
from camtuner.core.events import EventListener
from camtuner.daemon import memory, signals, systemd
from camtuner.daemon.fleet import Fleet
from camtuner.daemon.integrations import run_integrations
from camtuner.daemon.wiring import WorkerPlanner
from camtuner.daemon.worker import SharedServices
from camtuner.store import Store, StoreError
from camtuner.store.registry import register_state_directory

if TYPE_CHECKING:
    from camtuner.integrations.web.ingress import IngressEndpoint

MAIN_LOOP_INTERVAL_S = 0.25
LOCK_TIMEOUT_S = 3.0
RESTART_ONLY_KEYS = (
    "state_dir",
    "listen",
    "tls_certificate",
    "tls_key",
    "reverse_proxy",
    "page_url",
    "mqtt",
    "frigate",
)
"""The configuration keys that a reload cannot change."""

MessageCallback = Callable[[str], None]
"""Shows a message to the user."""


def run_daemon(
    config_path: Path,
    listener: EventListener,
    announce: MessageCallback,
    duration_s: float = math.inf,
    ingress: "IngressEndpoint | None" = None,
) -> None:
    """Tunes all configured cameras until a stop signal or until `duration_s` has passed, and then restores them.

    `listener` receives each journal entry. With `ingress`, the page is also served to Home Assistant.
    Raises `CamtunerError` if a camera could not be restored.
    """
    memory.limit_memory_usage()
    config = load_config(config_path)
    with ExitStack() as stack:
        signal_flags = stack.enter_context(signals.handle_signals())
        planner = stack.enter_context(closing(WorkerPlanner(config_path)))
        plans = planner.create_plans(config)
        store = stack.enter_context(open_locked_store(config.state_dir, announce))
        shared = SharedServices(store, listener, has_live_view=bool(config.listen or config.mqtt or ingress))
        fleet = Fleet(shared, announce)
        stack.enter_context(run_integrations(config, config_path, store, fleet, shared.movement, announce, ingress))
        memory.release_free_memory()
        try:
            fleet.apply_plans(plans, config.interval_s)
            systemd.send_notification("READY=1")
            end_s = time.monotonic() + duration_s
            while time.monotonic() < end_s and not signal_flags.is_stop_requested:
                if signal_flags.is_reload_requested:
                    signal_flags.is_reload_requested = False
                    announce(_reload_config(config_path, config, planner, fleet))
                fleet.reconcile_workers()
                if fleet.is_alive:
                    systemd.send_notification("WATCHDOG=1")
                time.sleep(MAIN_LOOP_INTERVAL_S)
        finally:
            systemd.send_notification("STOPPING=1")
            failures = fleet.stop_workers()
    if failures:
        raise CamtunerError("\n".join(failures))


def _reload_config(config_path: Path, initial_config: Config, planner: WorkerPlanner, fleet: Fleet) -> str:
    """Applies the configuration file to `fleet`, and returns a message that reports the result.

    If the file is invalid, the running configuration stays in effect.
    """
    try:
        config = load_config(config_path)
        changed_keys = [key for key in RESTART_ONLY_KEYS if getattr(config, key) != getattr(initial_config, key)]
        if changed_keys:
            raise InvalidInputError(
                f"`{changed_keys[0]}` cannot change while the daemon runs. Put it back, or restart the daemon."
            )
        plans = planner.create_plans(config)
    except Exception as error:  # noqa: BLE001 (an invalid file must never stop a running daemon)
        return f"Not reloaded, so the old configuration goes on. {as_camtuner_error(error)}"
    fleet.apply_plans(plans, config.interval_s)
    return f"Reloaded {config_path}."


@contextmanager
def open_locked_store(state_dir: Path, announce: MessageCallback) -> Iterator[Store]:
    """Yields the store in `state_dir`, which is registered and exclusively locked during the `with` block.

    Raises `CamtunerError` if another process holds the lock.
    """
    with closing(Store(state_dir, announce)) as store, store.directory.try_lock(LOCK_TIMEOUT_S) as has_lock:
        if not has_lock:
            raise CamtunerError(f"Another camtuner is using {state_dir}. Stop it, or set another `state_dir`.")
        register_state_directory(state_dir)
        try:
            store.database.check_connection()
        except StoreError as error:
            if not store.record_files.list_records():
                raise
            announce(str(error))  # Continue, because a restore may be pending and the disk may recover.
        yield store
