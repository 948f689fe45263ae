"""Starts the configured integrations. The page and MQTT are imported on demand, so they use no memory when unused."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.schema import Config
from camtuner.config.secrets import read_login_password
from camtuner.daemon.fleet import Fleet
from camtuner.integrations.frigate.movement import FrigateMotionTracker, run_frigate_poller
from camtuner.integrations.web.link import format_certificate_note, get_page_url
from camtuner.store import Store

if TYPE_CHECKING:
    from camtuner.integrations.web.ingress import IngressEndpoint


@contextmanager
def run_integrations(
    config: Config,
    config_path: Path,
    store: Store,
    fleet: Fleet,
    movement: FrigateMotionTracker,
    announce: Callable[[str], None],
    ingress: "IngressEndpoint | None" = None,
) -> Iterator[None]:
    """Runs the web page, the Frigate watcher and the MQTT bridge, where configured, during the `with` block."""
    with ExitStack() as stack:
        if config.listen:
            from camtuner.integrations.web.page import serve_tuning_page

            stack.enter_context(serve_tuning_page(config, config_path, store, fleet))
            link_hint = "`camtuner status` prints the link that opens it."
            announce(f"The page is at {get_page_url(config)}. {link_hint} {format_certificate_note(config)}".strip())
        if ingress:
            from camtuner.integrations.web.page import serve_ingress_page

            stack.enter_context(serve_ingress_page(ingress, store, fleet))
            announce("The page is in Home Assistant, under the add-on's Open Web UI.")
        if config.frigate:
            api = FrigateApi(config.frigate, read_login_password(config.frigate, "`frigate`", config_path))
            stack.enter_context(run_frigate_poller(api, movement, lambda: fleet.cameras, announce))
        if config.mqtt:
            from camtuner.integrations.mqtt.bridge import MqttBridge

            mqtt_password = read_login_password(config.mqtt, "`mqtt`", config_path)
            bridge = MqttBridge(config.mqtt, mqtt_password, store, fleet, movement, config.page_url, announce)
            stack.enter_context(bridge.run_in_background())
        yield
