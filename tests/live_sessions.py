"""Runs a session on a simulated clock with a `LiveStatus`, connected as a worker connects them."""

from dataclasses import replace

import numpy as np

from camtuner.daemon.context import CameraContext
from camtuner.daemon.scheduler import Scheduler
from camtuner.daemon.search_semaphore import SearchPermit
from camtuner.daemon.worker import create_session
from camtuner.integrations.live_status import LiveStatus
from camtuner.store.commands import Command
from tests.support import create_camera_config, load_shipped_estimator

POLL_INTERVAL_S = 5


class LiveSession:
    """A real session with the shipped models, and its `LiveStatus`. `options` are fields of the `CameraConfig`."""

    def __init__(self, camera, store, **options):
        config = create_camera_config(**{"analytics": ["person"]} | options)
        self.camera = camera
        self.clock = camera.clock
        self.entries = []
        self.status = LiveStatus(config, POLL_INTERVAL_S, None, self.clock)
        proxy, listener = self.status.wrap_camera(camera, self.entries.append)
        rng = np.random.default_rng(0)
        context = CameraContext(config, proxy, load_shipped_estimator(), store, self.clock, rng, listener)
        context = replace(context, estimate_exposure=load_shipped_estimator("exposure"), live_status=self.status)
        self._permit = SearchPermit(Scheduler(), context)
        self.session = create_session(self._permit)

    def run_poll(self, interval_s=POLL_INTERVAL_S):
        """Polls the camera once, and advances the clock to the next poll."""
        delay_s = self.session.run_poll(interval_s)
        self._permit.finish_poll()
        self._update_status()
        self.clock.sleep(delay_s)

    def poll_until(self, condition, max_poll_count=120):
        """Polls until `condition` returns a truthy result, and returns that."""
        for _ in range(max_poll_count):
            self.run_poll()
            if result := condition():
                return result
        raise AssertionError(f"the condition was still false after max_poll_count={max_poll_count}")

    def send_command(self, action):
        """Executes the user command `action`."""
        self.session.execute_command(Command(self.status.config.name, action))
        self._update_status()

    def _update_status(self):
        """Passes the session's record and lighting memory to the status."""
        self.status.update_record(self.session.record)
        self.status.update_recommendations(self.session.learning.memory)
