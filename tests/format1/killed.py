"""A simulated study with two phases and a second model."""

from studyledger.analyses import summary
from studyledger.ledger import Model, Plan, Size, Study


class Judged(Plan):
    trials: int = 12
    judge: Model = Model(name="judge-model", input_usd_per_million=3, output_usd_per_million=15)

    def size(self):
        return Size(unit="trial", units=2 * self.trials, calls=2 * self.trials)


async def protocol(run, plan):
    async def trial(number):
        [arm] = run.draw(f"arm/{number}", ["brief", "plain"])
        await run.log("arm.drawn", f"arm/{number}", arm=arm)
        reply = await run.ask(f"reply/{number}", f"Why is the sky blue? ({arm})", system="Be kind.")
        return [arm, reply.text]

    async def judge(number):
        arm, text = replies[number]
        reply = await run.ask(f"grade/{number}", f"Grade this from 1 to 5: {text}", model=plan.judge)
        await run.log("trial.scored", f"score/{number}", arm=arm, grade=int(reply.text), unit="points")

    replies = await run.each(range(plan.trials), trial)
    await run.each({f"judge/{number}": number for number in range(plan.trials)}, judge)


study = Study("judged", Judged, protocol)

TABLES = """
CREATE VIEW trials AS
SELECT data->>'arm' AS arm, (data->>'grade')::INTEGER AS grade, seq FROM events WHERE type = 'trial.scored';
"""


def analyse(db, plan):
    return summary(db, "Simulated grades.", arms="SELECT arm, count(*) AS n FROM trials GROUP BY 1 ORDER BY 1")
