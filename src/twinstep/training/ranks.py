"""`ddp_spawn`: a process for each rank, which builds the job afresh from its settings.

Lightning's own launcher pickles the model and the data, and torch refuses to pickle a parametrized
layer, such as one with spectral normalisation.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from twinstep.config.settings import Settings
from twinstep.training.errors import FAILED, Interrupted, Told, explained

_GRACE = 5.0  # seconds for the others to close their files, once a rank has failed


def without_spawning(strategy: Any) -> Any:
    """The strategy for ranks that are running already, if `strategy` is one that spawns them."""
    if isinstance(strategy, dict) and strategy.get("start_method", "popen") != "popen":
        return strategy | {"start_method": "popen"}
    for spawning in "ddp_spawn", "ddp_fork", "ddp_notebook":
        if isinstance(strategy, str) and strategy.startswith(spawning):
            return "ddp" + strategy.removeprefix(spawning)
    return None


def spawn(order: Settings, devices: int) -> Any:
    """Run `Job(**order)` on that many ranks. Return the first one's result, or the signal that
    stopped them."""
    from lightning_fabric.plugins.environments.lightning import find_free_network_port

    shared = {"MASTER_PORT": str(find_free_network_port()), **os.environ}
    shared["PYTHONPATH"] = os.pathsep.join(path or str(Path.cwd()) for path in sys.path)
    ranks: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, _: Any) -> None:
        for rank in ranks:
            rank.send_signal(number)

    numbers = [signal.SIGINT, signal.SIGTERM, *[signal.SIGUSR2] * order["requeue"]]
    on_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, pass_on) for number in numbers * on_main}
    with tempfile.TemporaryDirectory() as answers:
        try:
            for rank in range(devices):
                command = [sys.executable, "-m", __name__, f"{answers}/{rank}"]
                environment = shared | {"LOCAL_RANK": str(rank)}
                ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
                ranks[-1].stdin.write(json.dumps(order).encode() + b"\n")  # type: ignore[union-attr]
                ranks[-1].stdin.flush()  # type: ignore[union-attr]
            failed = _wait(ranks)
        finally:
            for process in ranks:
                process.kill()
                process.communicate()
            for number, handler in before.items():
                signal.signal(number, handler)
        answer = Path(answers, str(failed or 0))
        if answer.exists():
            status, result = json.loads(answer.read_bytes())
        elif -(code := ranks[failed or 0].returncode) in numbers:  # before it had its handlers
            return -code
        else:
            status, result = FAILED, f"error: rank {failed} ended with status {code}"
    if status:
        print(result, file=sys.stderr)
        raise Told(status)
    return result


def _wait(ranks: list[subprocess.Popen[bytes]]) -> int | None:
    """The rank that failed first, if any did. The others may wait for it for ever."""
    failed, deadline = None, float("inf")
    while True:
        codes = [process.poll() for process in ranks]
        if failed is None and any(codes):
            failed, deadline = list(map(bool, codes)).index(True), time.monotonic() + _GRACE
        if None not in codes or time.monotonic() > deadline:
            return failed
        time.sleep(0.02)


def _be_a_rank(answer: Path) -> None:
    def leave_with_parent() -> None:
        while os.read(0, 1):
            pass
        os._exit(FAILED)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    order = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=leave_with_parent, daemon=True).start()
    from twinstep.training.job import Job

    outcome: tuple[int, Any]
    try:
        outcome = 0, Job(**order).run()
    except Interrupted as stop:
        outcome = 0, stop.number
    except Exception as error:
        outcome = explained(error)
    answer.write_text(json.dumps(outcome))
    if outcome[0]:
        os._exit(outcome[0])  # at once: an orderly exit would first make the others fail


if __name__ == "__main__":
    _be_a_rank(Path(sys.argv[1]))
