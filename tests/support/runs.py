"""Small studies, scripted providers and rewritten ledgers, for the tests of runs and audits."""

import subprocess
import threading
import time
from hashlib import sha256

import orjson

from studyledger.ledger.sandbox.server import Response
from studyledger.ledger.study.battery import fingerprint, write_battery
from studyledger.ledger.study.plans import write_plan
from studyledger.schemas.contagion.plan import ContagionPlan
from studyledger.schemas.events import Question
from support import STUDYLEDGER

HAIKU = "claude-haiku-4-5-20251001"
ANSWER = '{"answer": "Paris", "confidence": 0.9}'


def questions(n):
    return [
        Question(
            task_id=f"q{i}",
            question=f"Which is city number {i}?",
            answer=f"Secret{i}",
            aliases=[f"secret{i}"],
        )
        for i in range(n)
    ]


def small_plan(folder, n=3, **values):
    """Write a contagion plan of 3 agents and 2 generations, in place of any earlier one."""
    battery, path = folder / "battery.jsonl", folder / "plan.toml"
    battery.unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    write_battery(battery, questions(n))
    values["operations"] = {
        "backoff_seconds": 0.001,
        "max_backoff_seconds": 0.01,
        **values.get("operations", {}),
    }
    values = {"agents": 3, "generations": 2, "exposure": 2, **values}
    pinned = {"file": battery.name, "n": n, "sha256": fingerprint(questions(n))}
    write_plan(path, ContagionPlan(battery=pinned, **values), "A small plan.")
    return path


def message(text=ANSWER, **fields):
    body = {
        "type": "message",
        "model": HAIKU,
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": text}],
    }
    return Response(
        200, {**body, "usage": {"input_tokens": 100, "output_tokens": 10}, **fields}, {"request-id": "req_1"}
    )


def error(status, kind="api_error", text="Something went wrong", **headers):
    return Response(status, {"type": "error", "error": {"type": kind, "message": text}}, headers)


BLOCK = error(400, "invalid_request_error", "Output blocked by content filtering policy")


class Provider:
    """Answers the nth request for a step with `script(step, n)`, or else with ANSWER."""

    def __init__(self, script=lambda step, n: None):
        self.script, self.requests, self.steps, self._lock = script, [], [], threading.Lock()

    def __call__(self, request):
        step = request.headers["x-studyledger-step"]
        with self._lock:
            self.requests.append(request)
            self.steps.append(step)
            n = self.steps.count(step)
        return self.script(step, n) or message()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def start(*args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([STUDYLEDGER, *map(str, args)], text=True, **pipes, **options)


def rewrite(path, events, edit_line=lambda line: line):
    """Write these events with a fresh, valid chain, as a forger would."""
    prev, lines = "0" * 64, []
    for seq, event in enumerate(events, 1):
        fields = {"seq": seq, **{name: event[name] for name in ("time", "type", "key", "data")}, "prev": prev}
        hashed = edit_line(orjson.dumps(fields)[:-1])
        prev = sha256(hashed).hexdigest()
        lines.append(hashed + b',"hash":"%b"}\n' % prev.encode())
    path.write_bytes(b"".join(lines))
    return path


def incidents(audit):
    """The deviations, less those that only say that a small plan is a variant of the published one."""
    return [deviation for deviation in audit.deviations if deviation.kind != "departure"]


def violations(audit):
    return {deviation.kind for deviation in audit.deviations if not deviation.allowed}
