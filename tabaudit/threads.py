"""Settings of the whole process, for workers that run jobs in several threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

Setting = Callable[[], AbstractContextManager[object]]


def shared(setting: Setting) -> Setting:
    """The first thread to enter makes the setting, and the last to leave undoes it."""
    lock, stack, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def enter() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return enter
