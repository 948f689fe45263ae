"""The HTTP API behind the web page of `camtuner steer`."""

import threading
from collections.abc import Callable
from pathlib import Path

import cv2
from werkzeug.wrappers import Request, Response

from camtuner.cameras.base import Camera
from camtuner.companions.steer.session import SteeringSession
from camtuner.companions.steer.watchdog import Watchdog
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.drawing import BOX_COLOUR
from camtuner.core.imaging.images import shrink_image
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.integrations.live_feed import MAX_DISPLAY_PIXEL_COUNT
from camtuner.integrations.web.site import RouteHandler, create_json_response

PAGE_PATH = Path(__file__).with_name("static") / "steering.html"


class SteeringApi:
    """Serves the steering state and both video views, and changes the operator's preferences."""

    def __init__(self, session: SteeringSession, watchdog: Watchdog, camera: Camera) -> None:
        self._session = session
        self._watchdog = watchdog
        self._camera = camera
        self._camera_lock = threading.Lock()
        self._is_camera_identified = False

    def get_routes(self) -> dict[tuple[str, str], RouteHandler]:
        """Returns the request handlers, keyed by HTTP method and path."""
        session = self._session
        return {
            ("GET", "/api/state"): self._get_state,
            ("GET", "/api/operator"): self._get_operator_image,
            ("GET", "/api/view"): self._get_camera_image,
            ("POST", "/api/neutral"): self._create_update_handler(lambda _: session.calibrate_centre_pose()),
            ("POST", "/api/forget"): self._create_update_handler(lambda _: session.update_preferences(neutral=None)),
            ("POST", "/api/mirror"): self._create_update_handler(
                lambda request: session.update_preferences(mirrored=request.args.get("on") == "true")
            ),
        }

    def _get_state(self, _request: Request) -> Response:
        """Responds with the head tracking state, the watchdog's status and the preferences, as one JSON object."""
        intent = self._session.intent
        reading = self._session.latest_reading
        tracking_state: dict[str, object] = {
            "classes": intent.turn_classes,
            "stalled": self._session.has_stalled,
            "face": bool(reading and reading.pose),
            "centred": not intent.centre_prompt,
            "centre_prompt": intent.centre_prompt,
            "ending": self._watchdog.is_closing,
        }
        controller_state = self._watchdog.status.model_dump(exclude={"position_time_s", "final"})
        return create_json_response(tracking_state | controller_state | intent.preferences.model_dump())

    def _get_operator_image(self, _request: Request) -> Response:
        """Responds with the latest webcam frame and its face box, as a JPEG with the operator's right on the right.

        Raises `CamtunerError` if no frame has arrived yet.
        """
        reading = self._session.latest_reading
        if not reading:
            raise CamtunerError("No frame has come yet.")
        image = reading.frame.copy()
        if reading.face_box is not None:
            cv2.rectangle(image, reading.face_box.round().astype(int).tolist(), BOX_COLOUR, 2)
        column_step = 1 if self._session.intent.preferences.mirrored else -1
        return Response(encode_jpeg(image[:, ::column_step]), mimetype="image/jpeg")

    def _get_camera_image(self, _request: Request) -> Response:
        """Responds with a new snapshot from the steered camera, as a JPEG."""
        with self._camera_lock:
            if not self._is_camera_identified:
                self._camera.identify_device()
                self._is_camera_identified = True
            return Response(
                encode_jpeg(shrink_image(self._camera.capture_frame(), 2 * MAX_DISPLAY_PIXEL_COUNT)),
                mimetype="image/jpeg",
            )

    def _create_update_handler(self, apply_update: Callable[[Request], None]) -> RouteHandler:
        """Returns a request handler that calls `apply_update`, and then responds with the new state."""

        def handle_request(request: Request) -> Response:
            """Calls `apply_update` with `request`, and responds with the new steering state as JSON."""
            apply_update(request)
            return self._get_state(request)

        return handle_request
