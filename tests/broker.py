"""A real nats-server on a free port, with a publisher and a subscriber that share no code with camtuner."""

import asyncio
import re
import subprocess
import threading
from contextlib import contextmanager

import bson
import nats

from tests.support import require_program


class NatsServer:
    """A context manager that runs `nats-server` on loopback. `options` are extra command-line arguments."""

    def __init__(self, *options):
        """Builds the `nats-server` command line with the extra `options`, without starting the server."""
        self._command = [require_program("nats-server"), *map(str, options), "--addr", "127.0.0.1"]
        self._port = -1  # With -1, the server selects a free port. A restart reuses that port.

    def __enter__(self):
        """Starts `nats-server`, waits until it is ready, sets `url` and returns `self`. Raises `AssertionError` if the
        server exits first.
        """
        self._process = subprocess.Popen([*self._command, f"--port={self._port}"], stderr=subprocess.PIPE, text=True)
        for line in self._process.stderr:
            port_match = re.search(r"client connections on 127\.0\.0\.1:(\d+)", line)
            if port_match:
                self._port = port_match[1]
            if "Server is ready" in line:
                self.url = f"nats://127.0.0.1:{self._port}"
                return self
        raise AssertionError("nats-server did not start")

    def __exit__(self, *_):
        """Kills the server process, and waits for it to exit."""
        self._process.kill()
        self._process.wait()
        self._process.stderr.close()

    @contextmanager
    def simulate_outage(self):
        """Stops the server for the duration of the block, then restarts it on the same port."""
        self.__exit__()
        yield
        self.__enter__()

    def receive(self, subject, count, on_subscribed=lambda: None):
        """Subscribes to `subject`, calls `on_subscribed`, and returns the next `count` messages, decoded from BSON."""

        async def receive_messages():
            """Subscribes to `subject`, calls `on_subscribed`, and returns `count` BSON-decoded messages, waiting up to
            60 s for each.
            """
            async with await nats.connect(self.url) as client:
                subscription = await client.subscribe(subject)
                await client.flush()
                on_subscribed()
                messages = [await subscription.next_msg(60) for _ in range(count)]
                return [bson.decode(message.data) for message in messages]

        return asyncio.run(receive_messages())

    @contextmanager
    def publish_repeatedly(self, subject, messages, **credentials):
        """Publishes the current contents of the list `messages` every 20 ms, on a background thread.

        Yields a function that blocks until one complete batch has been published after the call.
        """
        stop_event = threading.Event()
        batch_semaphore = threading.Semaphore(0)

        async def publish_batches():
            """Connects to the NATS server and publishes all `messages` every 20 ms until `stop_event` is set. Releases
            `batch_semaphore` after each batch.
            """
            async with await nats.connect(self.url, **credentials) as client:
                while not stop_event.wait(0.02):
                    for message in list(messages):
                        await client.publish(subject, message)
                    await client.flush()
                    batch_semaphore.release()

        def wait_for_batch():
            """Blocks until a batch that started after this call is published. Fails if one takes over 30 s."""
            while batch_semaphore.acquire(blocking=False):
                pass
            # The first batch to finish may have started before this call.
            for _ in range(2):
                assert batch_semaphore.acquire(timeout=30)

        thread = threading.Thread(target=lambda: asyncio.run(publish_batches()))
        thread.start()
        try:
            yield wait_for_batch
        finally:
            stop_event.set()
            thread.join()
