"""A study of plain trials, one call each, and a way to run it."""

import tomlkit

from studyledger.ledger import run_study

SOURCE = """
from studyledger.ledger import Plan, Size, Study


class Trials(Plan):
    n: int = 3
    turns: int = 1

    def size(self):
        return Size(unit="trial", units=self.n, calls=self.n * self.turns)


async def protocol(run, plan):
    async def trial(number):
        said = ""
        for turn in range(plan.turns):
            said = (await run.ask(f"ask/{number}/{turn}", f"Trial {number}: yes or no? {said}")).text
        return said

    await run.each({f"t{number}": number for number in range(plan.n)}, trial)


study = Study("trials", Trials, protocol)
"""
QUICK = {"backoff_seconds": 0.001, "max_backoff_seconds": 0.01}


class Trials:
    def __init__(self, folder, name="study"):
        self.ledger, self.file, self.plan = (
            folder / f"{name}.jsonl",
            folder / "trials.py",
            folder / "plan.toml",
        )
        self.file.write_text(SOURCE)
        self.said = []

    def write_plan(self, operations=None, **values):
        operations = {**QUICK, **(operations or {})}
        self.plan.write_text(tomlkit.dumps({"study": "trials", **values, "operations": operations}))
        return self

    def run(self, **options):
        return self.resume(plan=self.plan, **options)

    def resume(self, **options):
        return run_study(self.ledger, study=self.file, say=self.said.append, **options)
