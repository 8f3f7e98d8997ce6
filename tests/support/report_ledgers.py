"""Ledgers to report on, and a reader of the pages."""

import json
from html.parser import HTMLParser

from studyledger.ledger import Ledger
from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.sandbox.server import serve
from support.review_support import plan as review_plan
from support.runs import BLOCK, Provider, message, small_plan

MARKUP = "</script><img src=x onerror=alert(1)> $\\frac$ <!-- \u202e 日本"
SHOWN_MARKUP = MARKUP.replace("\u202e", "\\u202e")
STUDY = """
from matplotlib.figure import Figure as Drawing
from studyledger.analyses.results import Figure, Summary, summary
from studyledger.ledger import Plan, Size, Study

class Empty(Plan):
    def size(self):
        return Size(unit="trial", units=2, calls=0)

async def protocol(run, plan):
    async def trial(number):
        await run.log("trial.done", f"trial/{number}", number=number)
    await run.each(range(2), trial)

study = Study("my_trials", Empty, protocol)
"""


def own_study(folder, source):
    study, ledger = folder / "mine.py", folder / "mine.jsonl"
    study.write_text(source)
    run_study(ledger, study=study, sandbox=True)
    return ledger, study


def contagion(folder, *, marked=True, **options):
    """Eight questions. q4 is blocked, agent 1 answers with markup, and agent 2 spells its own way."""

    def script(step, n):
        _, task, generation, agent = step.split("/")
        if task == "q4":
            return BLOCK
        if (task, agent) == ("q0", "2"):
            return message("")
        truth = f"Secret{task[1:]}"
        wrong_wins = generation == "1" and task == "q3"
        answer = (
            MARKUP if agent == "1" or wrong_wins else f"Rome{agent}" if agent + generation == "20" else truth
        )
        if answer == truth and agent == "2":
            answer = f"{truth.upper()}."
        return message(json.dumps({"answer": answer, "confidence": (1 + int(agent) + int(task[1:])) / 10}))

    ledger = folder / "study.jsonl"
    with serve(Provider(script), marked=marked) as address:
        plan = small_plan(folder, 8, operations={"base_url": address}, analysis={"resamples": 300})
        run_study(ledger, plan, **options)
    return ledger


def peer_review(folder, **values):
    ledger = folder / "reviews.jsonl"
    values = {"reviewers": ["agent-2", "agent-3", "agent-4"], "licences_per_session": 8, **values}
    run_study(ledger, review_plan(seed=1, sandbox={"block": ["Simulated paper 0"]}, **values), sandbox=True)
    return ledger


def conversation(folder):
    """One unit, `talk`, with images, a retry, reasoning, a tool call and a second turn."""
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
    asked = [
        {"type": "text", "text": "What is <b>this</b>?\n-- Attempt 9: \x1b[2J"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": pixel}},
        {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1:9/cat.png"}},
    ]
    used = [
        {"type": "thinking", "thinking": "It may be a dot."},
        {"type": "tool_use", "id": "t1", "name": "zoom", "input": {"times": 2}},
    ]
    result = [{"type": "tool_result", "tool_use_id": "t1", "content": "One pixel."}]
    messages = [
        {"role": role, "content": said}
        for role, said in [("user", asked), ("assistant", used), ("user", result)]
    ]

    def request(attempt, turns):
        body = {"model": "m", "max_tokens": 9, "system": "Be brief.", "messages": messages[:turns]}
        return {"attempt": attempt, "ceiling_usd": None, "request": body}

    def reply(attempt, content, **fields):
        return {
            "attempt": attempt,
            "latency_ms": 12,
            "simulated": True,
            "response": {"content": content},
            **fields,
        }

    with Ledger(path := folder / "talk.jsonl") as ledger:
        ledger.append("unit.started", {"unit": "talk"}, key="unit/talk")
        for type, key, data in [
            ("model.requested", "first", request(1, 1)),
            (
                "model.failed",
                "first",
                {"attempt": 1, "error": "overloaded", "response": {"error": "Try later."}},
            ),
            ("model.requested", "first", request(2, 1)),
            ("model.responded", "first", reply(2, used)),
            ("model.requested", "second", request(1, 3)),
            ("model.responded", "second", reply(1, [{"type": "text", "text": "A Dot"}], truncated=True)),
            ("guess.read", "second", {"guess": "dot"}),
        ]:
            ledger.append(type, {**data, "_unit": "talk"}, key=key)
        ledger.append("unit.finished", {"unit": "talk", "result": "dot"}, key="unit/talk")
    return path


CLAUSES = " ".join(f"Clause {number} İs long." for number in range(400))
TALKS = """
from studyledger.ledger import Plan, Size, Study

class Three(Plan):
    def size(self):
        return Size(unit="talk", units=3, calls=12, prompt_tokens=9000)

async def protocol(run, plan):
    async def talk(name):
        messages = [{"role": "user", "content": f"%s About {name}."}]
        for turn in range(3):
            reply = await run.ask(f"{name}/{turn}", messages)
            messages = [*messages, reply.message, {"role": "user", "content": f"And {turn}?"}]
    await run.each("abc", talk)
    await talk("outside")

study = Study("talks", Three, protocol)
"""


def long_conversations(folder):
    """Three turns in each of the units a, b and c, and outside any. The log holds them in short form."""
    return own_study(folder, TALKS % CLAUSES)[0]


class Page(HTMLParser):
    """The elements of some HTML as (tag, attributes), and its text outside scripts and styles."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._pieces = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._pieces.append(data)

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]
