"""Keeps the broker's retained messages equal to the cameras' state."""

import json
from contextlib import suppress

from camtuner.integrations.camera_view import CameraFleet, create_camera_views
from camtuner.integrations.mqtt.messages import ONLINE, Topics, create_retained_messages
from camtuner.integrations.mqtt.session import BrokerSession
from camtuner.store import Store, StoreError

RETAINED_TOPICS_KEY = ("", "mqtt cameras")
"""The store's key for the list of published retained topics.

With it, a camera that was removed while the daemon was stopped is removed from the dashboard too.
"""


class RetainedMessages:
    """The daemon's retained messages, and which of them the present connection has published."""

    def __init__(self, topics: Topics, store: Store, cameras: CameraFleet, page_url: str | None) -> None:
        self._topics = topics
        self._store = store
        self._cameras = cameras
        self._page_url = page_url
        self.payloads: dict[str, str] = {}
        """The latest payload of each topic. It is empty for a removed camera, which deletes the retained message."""
        self._published_payloads: dict[str, str] = {}

    def invalidate_topic(self, topic: str) -> None:
        """Causes `topic` to be published again, although its payload has not changed."""
        self._published_payloads.pop(topic, None)

    def invalidate_all_topics(self) -> None:
        """Causes every topic to be published again."""
        self._published_payloads.clear()

    def publish_changes(self, session: BrokerSession) -> None:
        """Publishes each camera's messages and the daemon's online status, where the payload has changed on this
        connection, and deletes those of removed cameras.

        It publishes nothing if the store fails.
        """
        current_topics = [
            topic for camera in self._cameras.cameras for topic in self._topics.get_retained_topics(camera.name)
        ]
        try:
            views = create_camera_views(self._cameras.live_statuses, self._store)
            # There is no camera until the daemon has started.
            stored_topics = self._load_stored_topics() if current_topics else []
        except StoreError:  # Each camera's worker reports it.
            return
        deletions = dict.fromkeys(set(stored_topics) - set(current_topics), "")
        messages: dict[str, str] = {}
        for view in views:
            messages |= create_retained_messages(view, self._topics, self._page_url)
        self.payloads = deletions | messages | {self._topics.daemon: ONLINE}
        for topic, payload in self.payloads.items():
            if self._published_payloads.get(topic) != payload:
                self._published_payloads[topic] = payload
                session.publish_message(topic, payload, retain=True)
        # This follows the deletions, so that the next connection repeats them if this one has closed.
        if stored_topics != current_topics:
            with suppress(StoreError):
                self._store.save_learnt_state(*RETAINED_TOPICS_KEY, json.dumps(current_topics).encode())

    def _load_stored_topics(self) -> list[str]:
        """Returns the retained topics of the cameras at the latest complete `publish_changes`."""
        return list(json.loads(self._store.load_learnt_state(*RETAINED_TOPICS_KEY) or b"[]"))
