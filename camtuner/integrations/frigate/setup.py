"""Extracts the parts of Frigate's configuration that camtuner uses, and discards the rest."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from camtuner.cameras.base import sanitize_text
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.core.addresses import format_host, is_loopback
from camtuner.integrations.frigate.areas import FrameSize, parse_areas, parse_frame_size
from camtuner.integrations.frigate.endpoints import ControlEndpoint, EndpointResolver
from camtuner.integrations.frigate.labels import DEFAULT_ATTRIBUTE_MAP, AttributeMap, is_lpr_camera
from camtuner.integrations.frigate.recognition import RecognitionSetup, parse_recognition_setups
from camtuner.integrations.frigate.stream_urls import substitute_placeholders
from camtuner.scene.subjects.estimate import Subject
from camtuner.scene.subjects.regions import DetectionAreas

REPLAY_CAMERA_PREFIX = "_replay_"
"""The name prefix of the temporary cameras with which Frigate replays a recording."""
DEFAULT_SCENES = ("default", "all")
"""The values of a model's `scene` that apply to every camera without a model of its own."""


@dataclass(frozen=True)
class FrigateCamera:
    """One camera in Frigate's configuration, with the connection details that camtuner infers for it."""

    name: str
    tracked_labels: tuple[str, ...]
    """The object labels that Frigate tracks on this camera, such as "person"."""
    endpoints: tuple[ControlEndpoint, ...]
    """The candidates for the camera's control API, the most likely first."""
    unused_source_reasons: tuple[str, ...]
    """One sentence for each stream or `onvif.host` that gives no endpoint."""
    is_enabled: bool
    no_events_reason: str | None
    """A sentence with the cause and the remedy if Frigate stores no events for this camera, and otherwise None."""
    frame_size: FrameSize | None
    areas: DetectionAreas
    recognition: dict[Subject, RecognitionSetup]
    """The setup for "plate" and for "face"."""

    @property
    def is_replay(self) -> bool:
        """Whether this is a replay of a recording, and not a live camera."""
        return self.name.startswith(REPLAY_CAMERA_PREFIX)


@dataclass(frozen=True)
class FrigateSetup:
    """The parts of Frigate's configuration that camtuner uses."""

    cameras: tuple[FrigateCamera, ...]
    broker: dict[str, str]
    """Frigate's MQTT broker as keys of camtuner's `mqtt` section, without the password. Empty if it uses none."""
    topic_prefix: str
    models: tuple[dict[str, Any], ...]
    """The entries of `models`. Before 0.19, the `model` section as each detector overrides it. Never empty."""

    @property
    def model(self) -> dict[str, Any]:
        """The model of the default scene, or else the first."""
        return next((model for model in self.models if model.get("scene") in DEFAULT_SCENES), self.models[0])

    def find_model(self, file_name: str) -> dict[str, Any] | None:
        """Returns the first model whose file is `file_name`, with any suffix, or None if there is none."""
        # Frigate stores `plus://<id>` as the file `<id>`, which needs a suffix before camtuner can load it.
        file_names = (file_name, PurePosixPath(file_name).stem)
        return next((model for model in self.models if PurePosixPath(str(model.get("path"))).name in file_names), None)

    def find_camera(self, camera: CameraConfig) -> FrigateCamera | None:
        """Returns the Frigate camera that corresponds to `camera`, or None if there is none."""
        return next((entry for entry in self.cameras if entry.name == camera.frigate_camera_name), None)

    def get_missing_camera_warning(self, camera: CameraConfig) -> str | None:
        """Returns a warning if Frigate has no camera that corresponds to `camera`, and otherwise None."""
        if self.find_camera(camera):
            return None
        names = [frigate_camera.name for frigate_camera in self.cameras]
        return (
            f"{camera.name}: Frigate has no camera '{camera.frigate_camera_name}', so changes do not wait for it. "
            f"If it is one of these, set `frigate_name`: {', '.join(names)}."
        )


def fetch_frigate_setup(api: FrigateApi) -> FrigateSetup:
    """Requests Frigate's configuration over HTTP, and returns a `FrigateSetup` with its cameras, MQTT broker, topic
    prefix and detector model.

    Raises `CameraError` if the request fails or the reply is not a Frigate configuration.
    """
    config = api.get_json("config")
    try:
        models = _list_models(config)
        attribute_map = _merge_attribute_maps(models)
        resolver = EndpointResolver(config, api.url)
        cameras = tuple(_parse_camera(name, config, attribute_map, resolver) for name in config["cameras"])
        topic_prefix = (config.get("mqtt") or {}).get("topic_prefix") or "frigate"
        return FrigateSetup(cameras, _parse_broker(config, api.url), topic_prefix, tuple(models))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise api.create_invalid_response_error() from None


def _list_models(config: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the value of `FrigateSetup.models` for Frigate's `config`."""
    if config.get("models"):
        return list(config["models"])
    detectors = (config.get("detectors") or {}).values() or [{}]
    return [(config.get("model") or {}) | (detector.get("model") or {}) for detector in detectors]


def _parse_broker(config: dict[str, Any], frigate_url: str) -> dict[str, str]:
    """Returns the value of `FrigateSetup.broker`. A placeholder without a value in `config` remains in it."""
    mqtt = config.get("mqtt") or {}
    if not (mqtt.get("enabled", True) and mqtt.get("host")):
        return {}
    variables = config.get("environment_vars") or {}
    host = sanitize_text(substitute_placeholders(mqtt["host"], variables))
    if is_loopback(host):
        host = urlsplit(frigate_url).hostname or ""
    scheme = "mqtts" if mqtt.get("tls_ca_certs") else "mqtt"
    broker = {"url": f"{scheme}://{format_host(host)}:{mqtt.get('port', 1883)}"}
    if mqtt.get("user"):
        broker["username"] = sanitize_text(substitute_placeholders(mqtt["user"], variables))
    return broker


def _merge_attribute_maps(models: list[dict[str, Any]]) -> AttributeMap:
    """Returns the union of the `attributes_map` of each of `models`, or the default if none has one."""
    attribute_map: dict[str, list[str]] = {}
    for model in models:
        for label, attributes in (model.get("attributes_map") or {}).items():
            attribute_map[label] = list(dict.fromkeys([*attribute_map.get(label, ()), *attributes]))
    return attribute_map or DEFAULT_ATTRIBUTE_MAP


def _parse_camera(
    name: str, config: dict[str, Any], attribute_map: AttributeMap, resolver: EndpointResolver
) -> FrigateCamera:
    """Returns the camera `name` of Frigate's `config`."""
    camera_config = config["cameras"][name]
    endpoints, unused_source_reasons = resolver.resolve_endpoints(camera_config | {"name": name})
    inherited_labels = (config.get("objects") or {}).get("track", ["person"])
    tracked_labels = tuple(map(sanitize_text, (camera_config.get("objects") or {}).get("track", inherited_labels)))
    return FrigateCamera(
        name=sanitize_text(name),
        tracked_labels=tracked_labels,
        endpoints=endpoints,
        unused_source_reasons=unused_source_reasons,
        is_enabled=camera_config.get("enabled", True),
        no_events_reason=_find_no_events_reason(sanitize_text(name), camera_config),
        frame_size=parse_frame_size(camera_config),
        areas=parse_areas(camera_config),
        recognition=parse_recognition_setups(config, camera_config, tracked_labels, attribute_map),
    )


def _find_no_events_reason(name: str, camera_config: dict[str, Any]) -> str | None:
    """Returns the value of `FrigateCamera.no_events_reason` for the camera `name`."""

    def is_section_enabled(section_name: str) -> bool:
        """Returns the section's `enabled`. Frigate fills in every default, so an absent key is not evidence."""
        return bool((camera_config.get(section_name) or {}).get("enabled", True))

    if not camera_config.get("enabled", True):
        remedy = "Enable that camera there."
    elif is_lpr_camera(camera_config):  # Its plate recogniser creates events without object detection.
        return None
    elif not is_section_enabled("detect"):
        remedy = "Set `detect.enabled: true` there."
    elif not (is_section_enabled("record") or is_section_enabled("snapshots")):
        remedy = "Enable `record` or `snapshots` there."
    else:
        return None
    return f"Frigate stores no events for {name}. {remedy}"
