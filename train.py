"""Train one model, or sweep with -m. `python train.py --help` shows the commonest commands."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # This checkout's code and YAML come before any installed copy's.
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from twinstep.cli.train import main

    main()
