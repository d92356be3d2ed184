"""Compiling loops that close over a rule, with a disk cache that notices edits to the rule."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from twinstep import rules
from twinstep.loops.cache import cached_jit
from twinstep.rules import Method

Kernel = Callable[..., Any]


def fingerprint(method: Method) -> str:
    """A hash of all the source that a loop over `method` can inline.

    numba watches only the file in which a cached function stands, but it keys the cache on the
    function's closure. A loop must therefore mention its fingerprint.
    """
    folders = Path(rules.__file__).parent, Path(__file__).parent
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]
    parts: list[Kernel] = [*method.rules, method.gains]
    sources += [inspect.getsource(part).encode() for part in parts]
    return hashlib.sha256(b"".join(sources)).hexdigest()


def compile_loop(loop: Kernel, name: str, **options: Any) -> Kernel:
    """Compile `loop` on first use. Its `name` must be unique: machine code is linked by name."""
    loop.__qualname__ = f"{loop.__name__}_{name}"
    return cached_jit(nogil=True, error_model="numpy", **options)(loop)  # type: ignore[no-any-return]
