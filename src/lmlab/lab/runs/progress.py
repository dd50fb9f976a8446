"""Runs that are done, running and waiting, and the time that those will take."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from tqdm import tqdm


class Progress:
    def __init__(self, slots: Callable[[], int]) -> None:
        self.slots = slots  # a cluster is handed more runs than it can start
        self.bar: Any = None
        self.running, self.lock = 0, Lock()

    def change(self, asked: int = 0, running: int = 0, done: int = 0) -> None:
        with self.lock:
            if self.bar is None:
                form = "{n} runs done{postfix}; {elapsed} so far, about {remaining} for those"
                self.bar = tqdm(total=0, bar_format=form, leave=False, disable=None, smoothing=0)
            if not self.bar.disable:
                self.running, self.bar.total = self.running + running, self.bar.total + asked
                self.bar.update(done)
                running = min(self.running, self.slots())
                waiting = self.bar.total - self.bar.n - running
                self.bar.set_postfix_str(f"{running} running, {waiting} waiting")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
