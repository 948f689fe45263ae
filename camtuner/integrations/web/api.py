"""The routes of the daemon's HTTP API."""

import threading
import time
from functools import partial
from typing import Literal, get_args

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from werkzeug.wrappers import Request, Response

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.times import DAY_S, format_timestamp
from camtuner.integrations.camera_view import CameraFleet, CameraView, create_camera_views
from camtuner.integrations.prometheus import MetricsCollector
from camtuner.integrations.report.summary import build_camera_report
from camtuner.integrations.web.commands import execute_camera_command, pause_all_cameras, resume_all_cameras
from camtuner.integrations.web.details import serialize_details, serialize_trend
from camtuner.integrations.web.history import MAX_DAY_COUNT, list_current_spans, serialize_history
from camtuner.integrations.web.site import RouteHandler, create_json_response
from camtuner.store import Store
from camtuner.store.commands import RemoteAction


class HttpApi:
    """The request handlers of the daemon's HTTP API. A request selects its camera by the query parameter `name`."""

    def __init__(self, store: Store, fleet: CameraFleet) -> None:
        self._store = store
        self._fleet = fleet
        self._render_lock = threading.Lock()
        """Allows one image or chart to be rendered at a time, which bounds the memory use."""

    def create_routes(self) -> dict[tuple[str, str], RouteHandler]:
        """Returns the handler for each pair of HTTP method and path."""
        routes: dict[tuple[str, str], RouteHandler] = {
            ("GET", "/healthz"): self._serve_health,
            ("GET", "/metrics"): self._serve_metrics,
            ("GET", "/api/cameras"): self._serve_camera_list,
            ("GET", "/api/camera"): self._serve_camera_details,
            ("GET", "/api/live"): partial(self._serve_image, is_baseline_preview=False),
            ("GET", "/api/preview"): partial(self._serve_image, is_baseline_preview=True),
            ("GET", "/api/before"): partial(self._serve_comparison_frame, "before"),
            ("GET", "/api/after"): partial(self._serve_comparison_frame, "after"),
            ("GET", "/api/history"): self._serve_history,
            ("GET", "/api/report"): self._serve_report,
            ("POST", "/api/pause-all"): self._pause_all_cameras,
            ("POST", "/api/resume-all"): self._resume_all_cameras,
        }
        for action in get_args(RemoteAction):
            routes["POST", f"/api/{action}"] = partial(self._execute_command, action)
        return routes

    def _serve_health(self, _request: Request) -> Response:
        """Responds with status 200 if the daemon is running and no camera is failing, and otherwise with 503."""
        failing_names = [view.name for view in self._list_camera_views() if view.camera_state.is_failing]
        is_healthy = self._fleet.is_alive and not failing_names
        return create_json_response({"healthy": is_healthy, "failing": failing_names}, 200 if is_healthy else 503)

    def _serve_metrics(self, _request: Request) -> Response:
        """Responds with all cameras' metrics in the Prometheus text format."""
        collector = MetricsCollector(self._list_camera_views())
        return Response(generate_latest(collector), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _serve_camera_list(self, _request: Request) -> Response:
        """Responds with a JSON array that has a summary of each camera's state."""
        return create_json_response([view.get_summary() for view in self._list_camera_views()])

    def _serve_camera_details(self, request: Request) -> Response:
        """Responds with the requested camera's notes, subjects, decisions and what was learnt, as JSON.

        It includes the last day's spans, unless the parameter `trend` is "false".
        """
        view = self._find_camera_view(request)
        details = serialize_details(view, self._store, request.args.get("light"))
        if request.args.get("trend") != "false":
            details |= serialize_trend(view, self._store)
        return create_json_response(details)

    def _serve_history(self, request: Request) -> Response:
        """Responds with the result and the chart of the requested camera's last `days`, as JSON."""
        view = self._find_camera_view(request)
        now_s = time.time()
        since_s = now_s - _parse_day_count(request) * DAY_S
        with self._render_lock:
            spans = list_current_spans(self._store, view.name, since_s, now_s, view.live_status.interval_s)
            return create_json_response(serialize_history(spans, now_s))

    def _serve_report(self, request: Request) -> Response:
        """Responds with the HTML report of the last `days`, for the requested camera, or for all without `name`."""
        from camtuner.integrations.report.page import render_report_page  # Jinja uses memory only once it is needed.

        views = [self._find_camera_view(request)] if "name" in request.args else self._list_camera_views()
        now_s = time.time()
        since_s = now_s - _parse_day_count(request) * DAY_S
        reports = [build_camera_report(view.name, self._store, since_s) for view in views]
        return Response(render_report_page(reports, since_s, now_s), mimetype="text/html")

    def _serve_comparison_frame(self, side: Literal["before", "after"], request: Request) -> Response:
        """Responds with the requested camera's real frame from before or after tuning, as a JPEG.

        Raises `CamtunerError` if there is none, or if the parameter `at_s` is not its capture time.
        """
        comparison = self._find_camera_view(request).live_status.comparison
        if comparison is None:
            raise CamtunerError("There are no frames from before and after a change of this camera's settings.")
        frame = comparison.before if side == "before" else comparison.after
        if request.args.get("at_s", frame.at_s, type=float) != frame.at_s:
            raise CamtunerError("The frame of `at_s` has been replaced. Request it without `at_s`.")
        return _create_image_response(frame.jpeg, frame.at_s)

    def _serve_image(self, request: Request, *, is_baseline_preview: bool) -> Response:
        """Responds with the requested camera's latest frame as a JPEG, and its capture time in the `X-Taken` header.

        With `is_baseline_preview`, the frame is simulated at the user's own settings.
        """
        with self._render_lock:
            view = self._find_camera_view(request)
            jpeg, captured_at_s = view.encode_latest_frame(is_baseline_preview=is_baseline_preview)
        return _create_image_response(jpeg, captured_at_s)

    def _execute_command(self, action: RemoteAction, request: Request) -> Response:
        return execute_camera_command(self._store, self._find_camera_view(request), action, request)

    def _pause_all_cameras(self, request: Request) -> Response:
        return pause_all_cameras(self._store, self._list_camera_views(), request)

    def _resume_all_cameras(self, _request: Request) -> Response:
        return resume_all_cameras(self._store, self._list_camera_views())

    def _list_camera_views(self) -> list[CameraView]:
        """Returns a `CameraView` for each of the daemon's cameras, which combines its in-memory status with its current
        stored state.
        """
        return create_camera_views(self._fleet.live_statuses, self._store)

    def _find_camera_view(self, request: Request) -> CameraView:
        """Returns the view of the camera that `request` names. Raises `InvalidInputError` if there is none."""
        matches = [status for status in self._fleet.live_statuses if status.config.name == request.args.get("name")]
        if not matches:
            raise InvalidInputError("No camera has that name. Reload the page.")
        return create_camera_views(matches, self._store)[0]


def _create_image_response(jpeg: bytes, captured_at_s: float) -> Response:
    """Returns a response with `jpeg`, and the Unix time `captured_at_s` as local time in the `X-Taken` header."""
    headers = {"X-Taken": format_timestamp(captured_at_s, with_seconds=True)}
    return Response(jpeg, mimetype="image/jpeg", headers=headers)


def _parse_day_count(request: Request) -> int:
    """Returns the parameter `days` of `request`, or else `MAX_DAY_COUNT`. Raises `InvalidInputError` if invalid."""
    day_count = request.args.get("days", type=int) if "days" in request.args else MAX_DAY_COUNT
    if day_count is None or not 1 <= day_count <= MAX_DAY_COUNT:
        raise InvalidInputError(f"Give `days` as a whole number from 1 to {MAX_DAY_COUNT}.")
    return day_count
