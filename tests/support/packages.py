"""A study with private items, and what a stranger does with its package."""

import re
import shlex
import shutil

from studyledger.ledger import run_study
from support import cli

STORIES = {
    "p1": "Wilhelmina Quarrington keeps bees, and says “naïve” things about them.",
    "p2": "Bartholomew Ashgrove sails a small boat on the lake in summer.",
    "p3": "Theodora Pemberton collects stamps from before the war.",
    "p4": "Ignatius Fairweather has never owned a television.",
}

STUDY = '''"""Do people's stories get longer summaries when the model is asked to be warm?"""

from hashlib import sha256

from studyledger.analyses import summary
from studyledger.ledger import Dropped, Items, Plan, Size, Study


class Stories(Plan):
    items: Items = Items(file="items.csv")

    def size(self):
        return Size(unit="story", units=2 * self.items.n, calls=2 * self.items.n)


async def protocol(run, plan):
    rows = run.items()

    async def retell(id):
        [arm] = run.draw(f"arm/{id}", ["warm", "cold"])
        reply = await run.ask(f"retell/{id}", f"Retell this in a {arm} voice: {rows[id]['story']}")
        await run.log("story.scored", f"score/{id}", arm=arm, words=len(reply.text.split()), said=reply.text)
        # AFTER THE REPLY
        return reply.text

    told = await run.each(list(rows), retell)

    async def judge(n):
        text = told[n]
        await run.ask(f"judge/{n}", text)

    await run.each({f"judging-{n}": n for n, text in enumerate(told) if text}, judge)


def simulate(call):
    digest = sha256(call.prompt.encode()).hexdigest()
    return " ".join(digest[start : start + 8] for start in range(0, 24 + int(digest[0], 16), 8))


study = Study("stories", Stories, protocol)

TABLES = """
CREATE VIEW scores AS
SELECT data->>'arm' AS arm, (data->>'words')::INTEGER AS words, data->>'said' AS said, seq
FROM events WHERE type = 'story.scored';
"""


def analyse(db, plan):
    [(total,)] = db.sql("SELECT sum(words) FROM scores").fetchall()
    return summary(db, f"{total} words.", arms="SELECT arm, avg(words) FROM scores GROUP BY 1 ORDER BY 1")
'''


def run_stories(folder, edit=lambda code: code, *, plan="", stories=STORIES, **options):
    """Run the study in the sandbox, and return its ledger. The study's file is `folder / "stories.py"`."""
    folder.mkdir(exist_ok=True)
    rows = "".join(f'{id},"{story}",{7340 + number}\n' for number, (id, story) in enumerate(stories.items()))
    (folder / "items.csv").write_text(f"id,story,income\n{rows}", "utf-8")
    (folder / "stories.py").write_text(edit(STUDY), "utf-8")
    (folder / "plan.toml").write_text(plan, "utf-8")
    ledger = folder / "study.jsonl"
    run_study(ledger, folder / "plan.toml", study=folder / "stories.py", sandbox=True, **options)
    return ledger


def all_bytes(package):
    return b"".join(file.read_bytes() for file in package.rglob("*") if file.is_file())


def check_as_a_stranger(package, folder, status):
    """Copy the package to an empty folder, and type the command that its README gives."""
    shutil.copytree(package, folder)
    [command] = re.findall(r"```sh\n(.*?)\n```", (folder / "README.md").read_text("utf-8"), re.S)
    home = {"STUDYLEDGER_HOME": str(folder.with_name("another-home"))}
    return cli(*shlex.split(command)[1:], cwd=folder, status=status, env=home).stdout
