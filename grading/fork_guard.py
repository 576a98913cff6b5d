"""Makes `os.fork` wait until no grading thread is in a state that a child could not recover from.

A child has only the thread that forked. It would wait forever for an import lock or Django's setup lock that another
thread held. It would also share the parent's PostgreSQL sockets, and inherit SQLite's in-process record of file
locks without the locks themselves. So guarded blocks finish, and their connections close, before the fork.
"""

# `before` hooks run in reverse order of registration. These modules' hooks take locks that a guarded block needs, so
# they must be registered first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

import lean.host  # noqa: F401


class ForkGuard:
    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._condition = threading.Condition(threading.Lock())
        self._active_count = 0
        self._connections: set[BaseDatabaseWrapper] = set()
        os.register_at_fork(
            before=self._prepare_fork, after_in_parent=self._resume_after_fork, after_in_child=self._resume_after_fork
        )

    @contextmanager
    def block_fork(self) -> Iterator[None]:
        """Delay `os.fork` until the block exits. Threads may hold this guard concurrently. Not reentrant."""
        with self._entry_lock, self._condition:
            self._active_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._active_count -= 1
                self._condition.notify()

    def close_connection_on_fork(self) -> None:
        """Register this thread's database connection, which it may use only within `block_fork`."""
        if (connection := connections[DEFAULT_DB_ALIAS]) not in self._connections:
            connection.inc_thread_sharing()
            self._connections.add(connection)

    def _prepare_fork(self) -> None:
        self._entry_lock.acquire()  # so that a stream of new blocks cannot starve the fork
        self._condition.acquire()
        self._condition.wait_for(lambda: not self._active_count)
        for connection in self._connections:
            connection.close()

    def _resume_after_fork(self) -> None:
        self._condition.release()
        self._entry_lock.release()
