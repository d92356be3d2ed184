"""One message and a non-zero exit for what the user can mend."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

REFUSED, DIVERGED = 2, 3  # exit statuses; a signal gives 128 plus its number


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(REFUSED) from error
    except KeyboardInterrupt:
        raise SystemExit(130) from None
