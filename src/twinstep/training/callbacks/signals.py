"""Turning signals into requests that training answers at a step boundary."""

import signal
import threading
from types import FrameType
from typing import Any

from twinstep.devices import most_of_ranks
from twinstep.training.errors import Interrupted


class Signals:
    """Ctrl-C and SIGTERM ask to save and stop.

    With `requeue`, the job runs under submitit, which ignores SIGTERM and requeues on SIGUSR2. Then
    SIGTERM asks only to save, and SIGUSR2 to stop.
    """

    def __init__(self, requeue: bool = False) -> None:
        self._stop_on = [signal.SIGINT, signal.SIGUSR2 if requeue else signal.SIGTERM]
        self._stop, self._save = 0, False
        self._before: dict[int, Any] = {}

    def install(self) -> None:
        """Take the signals over; again, if Lightning has set its own handlers since."""
        if threading.current_thread() is threading.main_thread():
            for number in {*self._stop_on, signal.SIGTERM}:
                self._before.setdefault(number, signal.signal(number, self._note))

    def restore(self) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number in self._stop_on:
            self._stop = number
        else:
            self._save = True

    def poll(self, save: bool = False) -> bool:
        """Raise `Interrupted` if any rank must stop. Otherwise tell whether any wants to save."""
        stop, wanted = most_of_ranks(self._stop, int(save or self._save))
        if stop:
            raise Interrupted(stop)
        return bool(wanted)

    def saved(self) -> None:
        self._save = False
