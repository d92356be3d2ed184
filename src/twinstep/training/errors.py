"""One message and a non-zero exit for what the user can mend; a traceback for their own code."""

import os
import signal
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twinstep.config import targets

FAILED, REFUSED, DIVERGED = 1, 2, 3  # exit statuses; a signal gives 128 plus its number

_LIBRARIES = {"twinstep", "torch", "pytorch_lightning", "hydra", "omegaconf"}
_INSTALLED = [*map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib"))]
_ASKED = "TWINSTEP_FULL_ERROR"  # the user's HYDRA_FULL_ERROR, while ours stands in its place


@contextmanager
def hydra_raising() -> Iterator[None]:
    """Have Hydra leave its errors to us, here and in the processes that we start."""
    before = {name: os.environ.get(name) for name in ("HYDRA_FULL_ERROR", _ASKED)}
    os.environ.setdefault(_ASKED, os.environ.get("HYDRA_FULL_ERROR", ""))
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            os.environ.update({} if value is None else {name: value})


def explained(error: Exception) -> tuple[int, str]:
    """The exit status for `error`, and what to print."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    if not isinstance(error, ValueError | OSError) or _from_users_code(error):
        return FAILED, trace
    in_full = os.environ.get(_ASKED, os.environ.get("HYDRA_FULL_ERROR")) == "1"
    return REFUSED, trace if in_full else f"error: {error}"


def _from_users_code(error: Exception) -> bool:
    """Whether it passed through a module that the config names, or one that is not installed."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__package__") or frame.f_globals.get("__name__")
        package = str(module).partition(".")[0]
        path = Path(frame.f_code.co_filename)
        installed = "site-packages" in path.parts or any(map(path.is_relative_to, _INSTALLED))
        own_file = path.is_absolute() and not installed
        if package not in _LIBRARIES and (package in targets.imported or own_file):
            return True
    return False


class Interrupted(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.number = number


class Told(Exception):
    """An error whose explanation has been printed."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Told as error:
        raise SystemExit(error.status) from None
    except Exception as error:
        status, text = explained(error)
        print(text, file=sys.stderr)
        raise SystemExit(status) from error
    except KeyboardInterrupt:
        raise SystemExit(130) from None
