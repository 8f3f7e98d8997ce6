"""Small studies in files of their own."""

import textwrap

HEAD = """import asyncio, json, random, sys, time
from pathlib import Path
from studyledger.ledger import *

class Small(Plan):
    n: int = {n}
    def size(self):
        return Size(unit="trial", units={units}, calls={calls})

{top}

async def protocol(run, plan):
    async def trial(n):
{trial}
{after}

study = Study("small", Small, protocol{options})
"""


def write_study(folder, trial="pass", *, after="await run.each(range(plan.n), trial)", top="", n=6, **more):
    values = {"units": "self.n", "calls": "10 * self.n", "options": "", **more}
    blocks = {"trial": _indented(trial, 8), "after": _indented(after, 4), "top": _indented(top, 0)}
    (path := folder / "small.py").write_text(HEAD.format(n=n, **blocks, **values))
    return path


def _indented(code, spaces):
    return textwrap.indent(textwrap.dedent(code), " " * spaces)


def prompts(provider):
    import orjson

    return [orjson.loads(request.body)["messages"][-1]["content"] for request in provider.requests]


def only_for_real(prompt):
    """A second call that the rehearsal never reaches, since the stand-in does not say Paris."""
    return f"if 'Paris' in (await run.ask(f'a/{{n}}', 'x')).text: await run.ask(f'b/{{n}}', {prompt})"
