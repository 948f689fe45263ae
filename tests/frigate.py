"""A fake of Frigate 0.18's HTTP API."""

from contextlib import ExitStack
from types import SimpleNamespace

from flask import Flask, abort, jsonify, make_response, request

from camtuner.core.http_server import serve_wsgi
from camtuner.integrations.frigate.setup import fetch_frigate_setup

SECRET = "a secret in its configuration"
"""A value in Frigate's configuration that camtuner must never print or store."""
PLATE_TEXT = "ZX81QLM"
PERSON_NAME = "Ada Example"
"""Like `PLATE_TEXT`, a recognition result that camtuner must never print or store."""


def parse_frigate_config(config, url="http://frigate"):
    """Returns the `FrigateSetup` for `config`, a response of `/api/config` from `url`, without a server."""
    return fetch_frigate_setup(SimpleNamespace(url=url, get_json=lambda _: config))


class FakeFrigate:
    """A context manager that serves the API at `url`. If `password` is set, GET requests need a login as "admin"."""

    def __init__(self, password=None):
        """Creates a fake Frigate with no cameras or events and an optional `password`, without serving it."""
        self.password = password
        self.token = "first"
        """The valid bearer token. Changing it expires every session."""
        self.logins = 0
        """The number of login requests, including rejected ones."""
        self.config = {"cameras": {}, "mqtt": {"enabled": False}, "environment_vars": {"KEY": SECRET}}
        self.events = []
        """The response of `/api/events`, or a function that computes it from the query parameters."""
        self.frame = None
        """A function that returns the JPEG bytes for `latest.jpg`."""
        self.headers = {}
        """The response headers of `latest.jpg`."""
        self.before_request = lambda: None
        """A Flask hook that runs before each request. A result other than None replaces the response."""
        self._exit_stack = ExitStack()

    def add(self, name, path="rtsp://*:*@192.0.2.10/stream", **overrides):
        """Adds a camera with the stream URL `path` to the configuration. `overrides` replace its top-level keys."""
        defaults = {"ffmpeg": {"inputs": [{"path": path}]}, "objects": {"track": ["person"]}}
        self.config["cameras"][name] = defaults | overrides

    def __enter__(self):
        """Starts the fake Frigate server on a free loopback port, sets `url`, and returns `self`."""
        port = self._exit_stack.enter_context(serve_wsgi(self._create_app()))
        self.url = f"http://127.0.0.1:{port}"
        return self

    def __exit__(self, *_):
        """Stops the fake Frigate server."""
        self._exit_stack.close()

    def _create_app(self):
        """Returns a Flask app with Frigate's login, configuration, events and latest frame endpoints."""
        app = Flask("frigate")
        app.before_request(lambda: self.before_request())

        @app.before_request
        def check_authorization():
            """Aborts a GET request with HTTP 401 if a password is set and the bearer token is not current."""
            has_valid_token = request.headers.get("Authorization") == f"Bearer {self.token}"
            if self.password and request.method == "GET" and not has_valid_token:
                abort(401)

        @app.post("/api/login")
        def handle_login():
            """Counts a login, and responds with the token cookie and 200, or 401 for a wrong login."""
            self.logins += 1
            is_accepted = request.json == {"user": "admin", "password": self.password}
            response = make_response("", 200 if is_accepted else 401)
            response.set_cookie("frigate_token", self.token, secure=True)
            return response

        @app.get("/api/<camera_name>/latest.jpg")
        def get_latest_frame(camera_name):
            """Responds with the JPEG from `frame` and with `headers`, or with HTTP 404 for an unknown camera."""
            if camera_name not in self.config["cameras"]:
                abort(404)
            return self.frame(), self.headers

        @app.get("/api/config")
        def get_config():
            """Responds with the fake Frigate's configuration, as JSON."""
            return jsonify(self.config)

        @app.get("/api/events")
        def list_events():
            """Responds with `events` as JSON, first calling it with the query parameters if it is a function."""
            return jsonify(self.events(request.args) if callable(self.events) else self.events)

        return app
