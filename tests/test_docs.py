"""The docs and the help are true of the product."""

import os
import pkgutil
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from support import ROOT, STUDYLEDGER, events

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
}
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
COMMANDS = GENERATOR["all_commands"]()


def blocks(language, *pages):
    return [
        block for page in pages for block in re.findall(f"```{language}\n(.*?)```", PAGES[ROOT / page], re.S)
    ]


def shell(script, folder, status=0):
    """What a script prints, when a user types it in this folder."""
    path = f"{Path(STUDYLEDGER).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == status, script + done.stderr
    return done.stdout


def test_the_example_of_the_readme_prints_what_it_shows(tmp_path):
    (tmp_path / "plan.toml").write_text(blocks("toml", "README.md")[0], encoding="utf-8")
    printed = shell(blocks("sh", "README.md")[0], tmp_path)
    caveat, verdict = blocks("text", "README.md")[0].split("…\n")
    assert caveat.startswith("SIMULATED") and caveat in printed
    assert verdict.startswith("H1") and verdict in printed


def test_the_steps_of_the_guide_work_in_their_order(tmp_path):
    steps = re.findall(r"\| \d\. \[\w+\]\((.*?)\)", PAGES[ROOT / "docs/guide/README.md"])
    assert len(steps) == 8
    printed = {}
    for step in steps:
        for table in blocks("toml", f"docs/guide/{step}"):
            with (tmp_path / "plan.toml").open("a", encoding="utf-8") as plan:
                plan.write(f"\n{table}")
        scripts = blocks("sh", f"docs/guide/{step}")
        printed[step] = "".join(shell(each, tmp_path, 3 if "# status 3" in each else 0) for each in scripts)
    assert "the better buy" in " ".join(printed["piloting.md"].split())
    assert "First Author" in (tmp_path / "registration.md").read_text(encoding="utf-8")
    assert "is supported" in printed["results.md"]
    assert (
        sum(not event["data"].get("reused") for event in events(tmp_path / "more.jsonl", "model.requested"))
        == 48
    )
    assert "Audit passed: experiment, finished, SIMULATED" in printed["auditing.md"]


def test_the_tutorial_works_as_written(tmp_path):
    text = PAGES[ROOT / "docs/guide/tutorial.md"]
    printed = shell("".join(blocks("sh", "docs/guide/tutorial.md")), tmp_path)
    [code] = re.findall(r"```python\n(.*?)```", text, re.S)
    assert code == (tmp_path / "brevity.py").read_text()
    assert len(code.splitlines()) < 50
    for part in ("brevity: unfinished", "Realized n = 60 of 60 trials", "Brief minus plain"):
        assert part in printed
    assert "smallest detectable effect" in printed
    assert "the effect for each item" in (tmp_path / "framing.html").read_text(encoding="utf-8")
    shown = re.search(r"```toml\n(.*?)```", text, re.S)[1]
    assert set(shown.splitlines()) <= set((tmp_path / "framing.toml").read_text().splitlines())
    assert len(events(tmp_path / "trial.jsonl", "run.started")) == 2
    assert len(events(tmp_path / "trial.jsonl", "model.responded")) == 60
    assert "SIMULATED" in (tmp_path / "report.html").read_text().upper()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_and_a_page(name):
    assert f"studyledger {name}" in COMMANDS[name].help.partition("Example")[2]
    assert any(f"studyledger {name}" in text for text in PAGES.values())


def test_every_option_in_an_example_exists():
    texts = [*PAGES.values(), *(command.help for command in COMMANDS.values())]
    lines = [
        line
        for text in texts
        for line in re.findall(r"(?:^ *|\$ |`)studyledger ([a-z][^\n`|#\"']*)", text, re.M)
    ]
    assert len(lines) > 50
    for words in map(shlex.split, (line.partition(" -- ")[0].rstrip("\\ ") for line in lines)):
        command = COMMANDS.get(" ".join(words[:2])) or COMMANDS.get(words[0])
        options = (
            {opt for p in command.params if isinstance(p, click.Option) for opt in p.opts}
            if command
            else set()
        )
        assert {word for word in words if word.startswith("--")} <= options | {"--help"}, words


def test_every_link_leads_to_a_file_and_its_heading():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.M)
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in anchors, (page.name, target, anchor)


def test_the_readme_or_the_guide_lists_every_page():
    listed = PAGES[ROOT / "README.md"] + PAGES[ROOT / "docs/guide/README.md"]
    assert [page.name for page in PAGES if f"{page.name})" not in listed] == []


def test_the_generated_pages_are_current():
    for path, text in GENERATOR["pages"]().items():
        assert PAGES[path] == text, f"{path.name} is out of date: run `make docs`"


@pytest.mark.parametrize("page", ["commands", "plans", "tables"])
def test_every_option_key_and_column_is_explained(page):
    assert re.findall(r"^\| `.*\|  \|$", PAGES[ROOT / f"docs/reference/{page}.md"], re.M) == []


def test_every_name_that_a_page_imports_exists():
    imports = re.findall(r"^from (studyledger\S+) import (.*)", "".join(PAGES.values()), re.M)
    names = [f"{module}:{name.split()[0]}" for module, names in imports for name in names.split(", ")]
    names += re.findall(r"`(studyledger(?:\.\w+)+)[`(]", "".join(PAGES.values()))
    assert len(names) > 30
    for name in set(names) - {"studyledger.studies"}:  # That one is a group of entry points.
        pkgutil.resolve_name(name)
