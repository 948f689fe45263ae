"""The wire protocol between the estimator service and its clients.

A request has three parts: `VERSION`, the analytics' names joined by `NAME_SEPARATOR`, and the bytes of a batch of
views. The reply is JSON: either `{"estimates": [[score, quality], ...]}`, ordered by image and then by analytic, or
`{"error": "..."}`.
"""

import math
import re

from camtuner.core.addresses import is_loopback
from estimators.quality.views import VIEWS_SHAPE

VERSION = b"camtuner-estimator/1"
DEFAULT_ADDRESS = "tcp://127.0.0.1:5570"
NAME_SEPARATOR = "/"
"""Separates the analytics' names in a request. They are file names, which cannot contain this character."""
MAX_BATCH_SIZE = 32
"""Maximum number of images in one request."""
MAX_ANALYTIC_COUNT = 8
"""Maximum number of analytics in one request."""
VIEWS_BYTES = math.prod(VIEWS_SHAPE)
"""Size of one image's views in a request."""


def is_local_address(address: str) -> bool:
    """Returns whether the ZeroMQ `address` is reachable only from this host: loopback TCP, IPC or in-process."""
    tcp_match = re.fullmatch(r"tcp://\[?([^;\[\]]+)\]?:[\d*]+", address)
    if not tcp_match:
        return address.startswith(("ipc://", "inproc://"))
    host = tcp_match[1].lower()
    return is_loopback(host) or host == "lo"
