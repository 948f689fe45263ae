"""Infers from Frigate's configuration where a camera's control API is.

An endpoint may receive the camera's password. A stream's host is therefore an endpoint only if Frigate sends a login to
it, or if the URL has a camera's form. Frigate's own host and go2rtc's restreams are excluded in either case.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from camtuner.cameras.base import sanitize_text
from camtuner.core.addresses import format_host, is_loopback
from camtuner.integrations.frigate.stream_urls import (
    PLACEHOLDER_PATTERN,
    StreamFormat,
    StreamUrl,
    UnusableSourceError,
    detect_stream_format,
    parse_stream_url,
    reject_placeholder,
    substitute_placeholders,
)

DEFAULT_RESTREAM_PORT = 8554
DEFAULT_ONVIF_PORT = 8000
"""The default of Frigate's `onvif.port`."""
DEFAULT_RTSP_PORT = 554
GENERIC_SCHEMES = ("rtsp", "rtsps", "rtmp", "http", "https")
"""The schemes that cameras and relays both serve."""
CAMERA_SCHEMES = ("onvif", "isapi", "dvrip", "tapo", "vigi")
"""The go2rtc source schemes that address only a camera or a recorder on the local network."""
CONTROL_PORT_SCHEMES = ("http", "https", "onvif", "isapi")
"""The schemes whose port also serves the control API."""
FRIGATE_HOST_PATTERN = re.compile(r"(\w+[-_])?frigate([-_](fa|beta))*|host\.docker\.internal|0\.0\.0\.0")
"""The names of Frigate's host in Docker and in Home Assistant."""


@dataclass(frozen=True)
class ControlEndpoint:
    """One address at which a camera's control API may be, with the login name and the channel that apply there."""

    host: str
    port: int | None = None
    is_https: bool = False
    stream_format: StreamFormat | None = None
    """The format of the camera's stream URL on this host, if that is known."""
    onvif_username: str | None = None
    """Frigate's `onvif.user`, if its `onvif.host` is this host."""
    is_onvif_port: bool = False
    may_be_relay: bool = False
    """Whether the stream URL has neither a vendor's format nor RTSP's default port, which relays do not use."""

    @property
    def address(self) -> str:
        """The address in the form that `camtuner init ADDRESS` takes."""
        scheme_prefix = "https://" if self.is_https else ""
        port_suffix = f":{self.port}" if self.port else ""
        return f"{scheme_prefix}{format_host(self.host)}{port_suffix}"

    @property
    def username(self) -> str:
        """Frigate's ONVIF user for this host, or else the vendor's default account."""
        is_axis = self.stream_format is not None and self.stream_format.protocol == "vapix"
        return self.onvif_username or ("root" if is_axis else "admin")

    @property
    def channel(self) -> int | None:
        """The 1-based channel in the stream URL, if it has one."""
        return self.stream_format.channel if self.stream_format else None


class EndpointResolver:
    """Follows each camera's inputs through go2rtc's streams to the device that produces them."""

    def __init__(self, config: dict[str, Any], frigate_url: str) -> None:
        """`config` is the response of `/api/config` from the server at `frigate_url`."""
        go2rtc = config.get("go2rtc") or {}
        self._frigate_url = urlsplit(frigate_url)
        self._variables = config.get("environment_vars") or {}
        self._streams = go2rtc.get("streams") or {}
        listen_port = str((go2rtc.get("rtsp") or {}).get("listen", "")).rpartition(":")[2]
        self._restream_port = int(listen_port) if listen_port.isdecimal() else DEFAULT_RESTREAM_PORT
        # WebRTC candidates are the addresses at which browsers reach Frigate's host.
        candidates = (go2rtc.get("webrtc") or {}).get("candidates") or ()
        candidate_hosts = {substitute_placeholders(str(entry), self._variables).split(":")[0] for entry in candidates}
        self._frigate_hosts = {self._frigate_url.hostname, *candidate_hosts}

    def resolve_endpoints(self, camera_config: dict[str, Any]) -> tuple[tuple[ControlEndpoint, ...], tuple[str, ...]]:
        """Returns the camera's endpoints, the most likely first, and one sentence for each source that gives none."""
        endpoints = []
        reasons = []
        live = camera_config.get("live") or {}
        live_stream_names = {camera_config.get("name"), live.get("stream_name"), *(live.get("streams") or {}).values()}
        inputs = (camera_config.get("ffmpeg") or {}).get("inputs") or ()
        for entry in sorted(inputs, key=lambda entry: "detect" not in (entry.get("roles") or ())):
            if entry.get("roles") == ["audio"]:  # It may be a microphone of another device.
                continue
            if not entry["path"]:
                reasons.append("Frigate shows stream URLs only to an admin, whom --frigate-username must name.")
                continue
            results = list(self._iter_source_results(entry["path"], set(), live_stream_names))
            stream_endpoints = [result for result in results if isinstance(result, ControlEndpoint)]
            # The later sources of a go2rtc stream add tracks or two-way audio, possibly from another device.
            endpoints += [endpoint for endpoint in stream_endpoints if endpoint.host == stream_endpoints[0].host]
            reasons += [f"A stream is not used: {result}." for result in results if isinstance(result, Exception)]
        try:
            endpoints = self._parse_onvif_section(camera_config.get("onvif") or {}) + endpoints
        except UnusableSourceError as error:
            reasons.append(f"`onvif.host` is not used: {error}.")
        camera_hosts = {endpoint.host for endpoint in endpoints if not endpoint.may_be_relay}
        if camera_hosts:
            endpoints = [endpoint for endpoint in endpoints if endpoint.host in camera_hosts]
        return _merge_endpoints(endpoints), tuple(dict.fromkeys(reasons))

    def _iter_source_results(
        self, source: object, visited_names: set[str], live_stream_names: Container[object] = ()
    ) -> Iterator[ControlEndpoint | UnusableSourceError]:
        """Yields the endpoint of each device behind an input or a go2rtc `source`, or the reason that it has none.

        `visited_names` are the go2rtc streams that were followed already. A stream may refer to itself.
        `live_stream_names` are those that Frigate shows as this camera's live view.
        """
        try:
            text = self._extract_location(source)
            if not text:
                return
            url = parse_stream_url(text, self._variables) if "://" in text else None
            stream_name = self._find_restream_name(url, live_stream_names) if url else text.partition("#")[0]
            if url and stream_name is None:
                yield self._create_stream_endpoint(url)
            elif stream_name not in self._streams:
                reject_placeholder(text if url is None else "")
                raise UnusableSourceError("it is neither a camera's URL nor a stream in `go2rtc.streams`")
            elif stream_name is not None and stream_name not in visited_names:
                visited_names.add(stream_name)
                stream = self._streams[stream_name] or []
                for stream_source in stream if isinstance(stream, list) else [stream]:
                    yield from self._iter_source_results(stream_source, visited_names)
        except UnusableSourceError as error:
            yield error

    def _extract_location(self, source: object) -> str:
        """Returns the URL or the stream name that `source` reads, or "" if it supplies only audio."""
        text = str(source.get("url", "") if isinstance(source, dict) else source).strip()
        if PLACEHOLDER_PATTERN.match(text.removeprefix("ffmpeg:")):
            text = substitute_placeholders(text, self._variables)
        if text.startswith("exec:"):
            input_urls = re.findall(r"""\s-i\s+["']?(\w+://[^\s"']+)""", text)
            if len(input_urls) != 1:
                raise UnusableSourceError("it is a command that does not read exactly one URL")
            return str(input_urls[0])
        is_audio_transcoder = text.startswith("ffmpeg:") and "#audio=" in text and "#video=" not in text
        if is_audio_transcoder or re.search(r"#media=audio(#|$)", text):
            return ""
        return text.removeprefix("ffmpeg:")

    def _is_frigate_host(self, host: str) -> bool:
        """Returns whether `host`, as Frigate's configuration uses it, is known to be Frigate's own machine."""
        return is_loopback(host) or host in self._frigate_hosts or bool(FRIGATE_HOST_PATTERN.fullmatch(host))

    def _find_restream_name(self, url: StreamUrl, live_stream_names: Container[object]) -> str | None:
        """Returns the name of the stream if `url` addresses Frigate's own go2rtc, and otherwise None.

        The LAN address of Frigate's host is often unknown. A stream in `live_stream_names` shows this camera whichever
        host serves it, so it is accepted on any host.
        """
        path_name = url.path.strip("/")
        is_restream_port = url.scheme == "rtsp" and url.port == self._restream_port
        if not self._is_frigate_host(url.host):
            is_live_stream = path_name in live_stream_names and path_name in self._streams
            return path_name if is_restream_port and is_live_stream else None
        if is_restream_port:
            return path_name
        return url.query.get("src") if "/api/" in url.path else None

    def _create_stream_endpoint(self, url: StreamUrl) -> ControlEndpoint:
        """Returns the endpoint on the host of `url`. Raises `UnusableSourceError` if that host is a relay."""
        stream_format = detect_stream_format(url)
        has_control_port = url.scheme in CONTROL_PORT_SCHEMES
        if url.port_variable and (has_control_port or not stream_format):
            reject_placeholder(f"{{{url.port_variable}}}")
        if url.scheme not in (*GENERIC_SCHEMES, *CAMERA_SCHEMES):
            raise UnusableSourceError("its scheme is that of a relay or a cloud service")
        may_be_relay = False
        if not stream_format and url.scheme not in CAMERA_SCHEMES:
            self._reject_restream(url)
            may_be_relay = url.scheme != "rtsp" or url.port not in (None, DEFAULT_RTSP_PORT)
        control_port = url.port if has_control_port else None
        self._reject_frigate_host(url.host, control_port)
        if may_be_relay and not url.has_login:
            raise UnusableSourceError("its host may be a relay, and Frigate sends no login to it")
        return ControlEndpoint(
            host=url.host,
            port=control_port,
            is_https=url.scheme == "https",
            stream_format=stream_format,
            is_onvif_port=url.scheme == "onvif",
            may_be_relay=may_be_relay,
        )

    def _reject_restream(self, url: StreamUrl) -> None:
        """Raises `UnusableSourceError` if `url`, which has no vendor's format, has the form of go2rtc's."""
        reason = "its URL has the form of a restream, so its host may be a relay"
        if url.port == self._restream_port and url.path.strip("/") in self._streams:
            raise UnusableSourceError(
                f"{reason}. If that host is Frigate's own, give Frigate's URL with that host in --from-frigate"
            )
        if "src" in url.query:
            raise UnusableSourceError(reason)

    def _reject_frigate_host(self, host: str, control_port: int | None) -> None:
        """Raises `UnusableSourceError` if `host` is Frigate's machine.

        The exception is a forwarded port on loopback when Frigate is on loopback too: both programs then reach the
        camera at the same address.
        """
        is_shared_loopback = is_loopback(host) and is_loopback(self._frigate_url.hostname or "")
        is_forwarded_port = is_shared_loopback and control_port not in (None, self._frigate_url.port)
        if self._is_frigate_host(host) and not is_forwarded_port:
            raise UnusableSourceError("it is on Frigate's own host, which must not receive the camera's password")

    def _parse_onvif_section(self, onvif: dict[str, Any]) -> list[ControlEndpoint]:
        """Returns the endpoint in a camera's `onvif` section, or an empty list if the section has no host."""
        host_text = substitute_placeholders(onvif.get("host") or "", self._variables)
        if not host_text:
            return []
        url = parse_stream_url(host_text if "://" in host_text else f"http://{host_text}", {})
        port = url.port or int(onvif.get("port") or DEFAULT_ONVIF_PORT)
        self._reject_frigate_host(url.host, port)
        username = sanitize_text(substitute_placeholders(onvif.get("user") or "", self._variables))
        onvif_username = username if username and not PLACEHOLDER_PATTERN.search(username) else None
        return [ControlEndpoint(url.host, port, url.scheme == "https", None, onvif_username, is_onvif_port=True)]


def _merge_endpoints(endpoints: list[ControlEndpoint]) -> tuple[ControlEndpoint, ...]:
    """Returns one endpoint for each address. Endpoints on the same host share their channel and ONVIF user.

    A vendor's own API has more controls than its ONVIF, so the endpoints that have a vendor's format come first.
    """
    endpoint_by_address: dict[str, ControlEndpoint] = {}
    ordered_endpoints = sorted(
        endpoints, key=lambda endpoint: (not endpoint.stream_format, not endpoint.port and not endpoint.stream_format)
    )
    for endpoint in ordered_endpoints:
        siblings = [sibling for sibling in ordered_endpoints if sibling.host == endpoint.host]
        formats = [sibling.stream_format for sibling in siblings if sibling.stream_format]
        numbered_formats = [entry for entry in formats if entry.channel or entry.view_number]
        merged_endpoint = replace(
            endpoint,
            stream_format=next(iter(numbered_formats + formats), None),
            onvif_username=next(filter(None, (sibling.onvif_username for sibling in siblings)), None),
            is_onvif_port=any(sibling.is_onvif_port for sibling in siblings if sibling.address == endpoint.address),
        )
        endpoint_by_address.setdefault(endpoint.address, merged_endpoint)
    return tuple(endpoint_by_address.values())
