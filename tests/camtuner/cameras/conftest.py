"""A loopback HTTP server for tests that define a camera's responses themselves."""

import threading
from contextlib import ExitStack

import flask
import pytest
from werkzeug.serving import make_server


@pytest.fixture
def serve_view():
    """Returns a function that starts a loopback server. The servers stop when the test ends."""
    with ExitStack() as stack:

        def start_server(view, tls_context=None):
            """Serves every request with the Flask view function `view`, and returns the server's URL."""
            app = flask.Flask(__name__)
            app.before_request(view)
            server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=tls_context)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            scheme = "https" if tls_context else "http"
            return f"{scheme}://127.0.0.1:{server.server_port}"

        yield start_server
