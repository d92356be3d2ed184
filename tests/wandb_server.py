"""As much of wandb's server as a run, `wandb sync` and `wandb agent` talk to, on loopback.

A client is told how many lines of history a run has, and the last one, and adds its own after them.
Of several lines with one `_step`, the last counts. That is not documented, but wandb's client
relies on it: to make a second sync harmless, it appends the same rows again under the same steps.
"""

import gzip
import json
import os
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from twinstep.training.loggers.tracking import Tracker

ENTITY = "someone"


@dataclass
class Run:
    given: dict = field(default_factory=dict)  # what the client has said about the run
    lines: dict = field(default_factory=lambda: defaultdict(dict))  # by file and line number
    uploads: set = field(default_factory=set)
    exit_code: int | None = None

    def text(self, name):
        lines = self.lines[f"wandb-{name}"]
        return [lines[i] for i in range(len(lines))]  # a gap is an error

    @property
    def history(self):
        rows = {row["_step"]: row for row in map(json.loads, self.text("history.jsonl"))}
        return [rows[step] for step in sorted(rows)]

    @property
    def summary(self):
        return json.loads(["{}", *self.text("summary.json")][-1])


class Server(ThreadingHTTPServer):
    """`fault` is an HTTP status to answer everything with, or "silence"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(Run)
        self.fault = None
        self.sweep, self.orders = "", []  # a sweep's YAML, and what its agent is to run
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def environment(self):
        return {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": self.url,
        }

    def answer(self, path, body):
        if path == "/graphql":
            request = json.loads(body)
            name = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            query = getattr(self, f"_{name.lower()}", None)
            return {"data": query(request.get("variables") or {}) if query else {}}
        if found := re.fullmatch(r"/files/.+/(.+)/file_stream", path):
            run, request = self.runs[found[1]], json.loads(body)
            for name, chunk in request.get("files", {}).items():
                run.lines[name].update(enumerate(chunk["content"], chunk["offset"]))
            run.exit_code = request.get("exitcode", run.exit_code)
        elif found := re.fullmatch(r"/upload/(.+?)/(.+)", path):
            self.runs[found[1]].uploads.add(found[2])
        return {}

    def _viewer(self, _):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "flags": "{}"}}

    def _getdefaultentity(self, _):
        return {"viewer": {"id": "1", "entity": ENTITY}}

    def _sweepwithruns(self, _):
        return {"project": {"sweep": {"config": self.sweep, "runs": {"edges": []}}}}

    def _createagent(self, _):
        return {"createAgent": {"agent": {"id": "1"}}}

    def _heartbeat(self, _):
        orders, self.orders = self.orders, []
        return {"agentHeartbeat": {"commands": json.dumps(orders)}}

    def _upsertbucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs[name]
        run.given |= {key: value for key, value in given.items() if value is not None}
        project = {"id": "1", "name": run.given["project"], "entity": {"id": "1", "name": ENTITY}}
        bucket = {"id": name, "name": name, "project": project}
        bucket["historyLineCount"] = len(run.text("history.jsonl"))
        return {"upsertBucket": {"bucket": bucket}}

    def _runresumestatus(self, given):
        if (run := self.runs.get(given["name"])) is None:
            return {"model": {"bucket": None}}
        config = run.given.get("config", "{}")
        bucket = {
            "id": given["name"],
            "name": given["name"],
            "config": config,
            "wandbConfig": json.dumps(json.loads(config).get("_wandb", {}).get("value", {})),
            "summaryMetrics": json.dumps(run.summary),
            "logLineCount": 0,
        }
        for kind in "history", "events":
            lines = run.text(f"{kind}.jsonl")
            bucket |= {f"{kind}LineCount": len(lines), f"{kind}Tail": json.dumps(lines[-1:])}
        return {"model": {"bucket": bucket}}

    def _createrunfiles(self, given):
        files = [
            {"name": name, "uploadUrl": f"{self.url}/upload/{given['run']}/{name}"}
            for name in given["files"]
        ]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}


def pause_after(step, environment):
    """Have this process's run upload promptly, and stand still once it has logged `step`."""
    os.environ.pop("WANDB_SERVICE", None)
    os.environ.update(environment, WANDB__FILE_STREAM_TRANSMIT_INTERVAL="1")
    log = Tracker.log

    def log_and_pause(self, entry):
        log(self, entry)
        time.sleep(300 * (entry.step == step))

    Tracker.log = log_and_pause


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if (fault := self.server.fault) == "silence":
            self.server.closing.wait()
            return
        reply = json.dumps({} if fault else self.server.answer(self.path, body)).encode()
        with suppress(ConnectionError):
            self.send_response(fault or 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
