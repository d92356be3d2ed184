"""Train one model, or sweep with -m. `python train.py --help` shows the commonest commands."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # This checkout's code and YAML come before any installed copy's, in a sweep's jobs too.
    source = str(Path(__file__).resolve().parent / "src")
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [source, os.getenv("PYTHONPATH")]))
    from twinstep.cli.train import main

    main()
