"""Handles the VAPIX and ONVIF requests that move a virtual camera's pan-tilt mount or read its position."""

from xml.etree.ElementTree import Element

import flask

from virtual_camera.mount import MAX_POSITION_DEGREES, Mount
from virtual_camera.server.soap import OperationHandler, SoapFault, format_element, format_elements


def handle_vapix_ptz_request(mount: Mount) -> flask.Response:
    """Reports the position of `mount` or sets its velocity, as `ptz.cgi` does. An error is sent with HTTP 200."""
    query = flask.request.args
    if query.get("query") == "position":
        pan_degrees, tilt_degrees = mount.position
        return flask.Response(f"pan={pan_degrees:.4f}\r\ntilt={tilt_degrees:.4f}\r\nzoom=1\r\n", mimetype="text/plain")
    try:
        pan_percent, tilt_percent = query.get("continuouspantiltmove", "").split(",")
        mount.move(int(pan_percent) / 100, int(tilt_percent) / 100)
    except ValueError:
        return flask.Response("Error:\r\nUse query=position or continuouspantiltmove.\r\n", mimetype="text/plain")
    return flask.Response(status=204)


def create_onvif_ptz_operations(mount: Mount) -> dict[str, OperationHandler]:
    """Returns the handlers of the ONVIF PTZ operations for `mount`, by operation name."""

    def handle_continuous_move(request: Element) -> str:
        """Sets the mount's pan and tilt velocity. Raises `SoapFault` if the velocity is invalid."""
        try:
            for velocity in request.findall("{*}Velocity/{*}PanTilt"):
                mount.move(float(velocity.get("x", "")), float(velocity.get("y", "")))
        except ValueError:
            raise SoapFault("InvalidVelocity", "The velocity is invalid") from None
        return ""

    def handle_stop(_: Element) -> str:
        """Sets the mount's velocity to zero."""
        mount.move(0, 0)
        return ""

    def handle_get_status(_: Element) -> str:
        """Returns the XML of the mount's position, with pan and tilt as fractions of their maximum angles."""
        pan_fraction, tilt_fraction = mount.position / MAX_POSITION_DEGREES
        position = format_element("tt:PanTilt", x=pan_fraction, y=tilt_fraction)
        status = format_elements("tt", Position=position, UtcTime="1970-01-01T00:00:00Z")
        return format_elements("tptz", PTZStatus=status)

    return {
        "tptz:ContinuousMove": handle_continuous_move,
        "tptz:Stop": handle_stop,
        "tptz:GetStatus": handle_get_status,
    }
