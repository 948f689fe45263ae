"""Replays a camera's HTTP exchanges from a `camtuner check --bundle` file, so that a bug report can become a test."""

import re
from collections import defaultdict

import flask

from camtuner.core.imaging.jpeg import encode_jpeg


def create_replay_app(camera_report, image):
    """Returns a Flask app, without authentication, that replays the exchanges of one camera in a bundle.

    Repeated requests receive their recorded responses in order, and then the last one indefinitely. `image` replaces
    the snapshots, which a bundle omits.
    """
    app = flask.Flask(__name__)
    exchanges_by_key = defaultdict(list)
    for exchange in camera_report["exchanges"]:
        key = _create_request_key(exchange["method"], exchange["path"], exchange["query"], exchange["request"])
        exchanges_by_key[key].append(exchange)

    @app.before_request
    def replay_response():
        """Returns the body and status of the next recorded response for the current request, or HTTP 404 if it has
        none. The last response repeats, and `image` replaces an omitted snapshot.
        """
        request = flask.request
        key = _create_request_key(request.method, request.path, request.args, request.get_data(as_text=True))
        exchanges = exchanges_by_key[key]
        if not exchanges:
            return "", 404
        exchange = exchanges.pop(0) if len(exchanges) > 1 else exchanges[0]
        body = encode_jpeg(image) if exchange["reply"] is None else exchange["reply"].encode("latin-1")
        return body, exchange["status"]

    return app


def _create_request_key(method, path, query, body):
    """Returns a key that matches a request to its recording, ignoring session tokens and cache-busting parameters."""
    parameters = sorted((name, value) for name, value in query.items() if name not in ("token", "rs"))
    operations = re.findall(r'Body><([\w:]+)|"action": (\d)', body)
    return method, path, tuple(parameters), *operations
