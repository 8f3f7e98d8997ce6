"""A study whose one unit gathers many calls with long prompts."""

import random

from studyledger.ledger import Plan, Size, Study


class LongPrompts(Plan):
    calls: int

    def size(self):
        return Size(unit="gather", units=1, calls=self.calls, prompt_tokens=600_000)


async def protocol(run, plan):
    async def call(number):
        await run.ask(f"call/{number}", random.Random(number).randbytes(222_222).hex(" ", 4))

    async def gather(_):
        await run.gather(*map(call, range(plan.calls)))

    await run.each([0], gather)


study = Study("long-prompts", LongPrompts, protocol)
