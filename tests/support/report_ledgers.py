"""Ledgers to report on, and a reader of the pages."""

import json
from html.parser import HTMLParser

from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.sandbox.server import serve
from support.review_support import plan as review_plan
from support.runs import BLOCK, Provider, message, small_plan

MARKUP = "</script><img src=x onerror=alert(1)> $\\frac$ <!-- \u202e 日本"
SHOWN_MARKUP = MARKUP.replace("\u202e", "\\u202e")


def contagion(folder, *, marked=True, **options):
    """Eight questions. q4 is blocked, agent 1 answers with markup, and agent 2 of q0 abstains."""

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
