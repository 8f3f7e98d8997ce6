"""The many ways in which a study imports, lists, reads and writes files."""

import compileall
import os

import pytest
from support import cli, events
from support.own_studies import write_study

from studyledger.analyses import audit
from studyledger.ledger import run_study, stop_study
from studyledger.schemas import InputError

ASK = "await run.ask(f'a/{n}', WORD)"
BY_PATH = """
from importlib import util
spec = util.spec_from_file_location("words", "lib/words.py")
spec.loader.exec_module(words := util.module_from_spec(spec))
WORD = words.WORD
"""


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study" / "lib").mkdir(parents=True)
    for name in ("lib/words.py", "lib/unused.py", "simulate.py"):
        (tmp_path / "study" / name).write_text("WORD = 'Hello'")
    return tmp_path / "study"


def stored(ledger):
    return list(events(ledger, "study.registered")[0]["data"]["files"])[1:]


@pytest.mark.parametrize(
    ("top", "file"),
    [
        ("sys.path.insert(0, str(Path(__file__).parent / 'lib')); from words import WORD", "lib/words.py"),
        ("sys.path.append('lib'); from words import WORD", "lib/words.py"),
        ("from .lib.words import WORD", "lib/words.py"),
        (BY_PATH, "lib/words.py"),
        ("import simulate; WORD = simulate.WORD", "simulate.py"),
    ],
)
def test_a_helper_is_stored_however_it_is_imported(folder, ledger, top, file):
    compileall.compile_dir(folder, quiet=1)
    run_study(ledger, study=(study := write_study(folder, ASK, top=top, n=1)), sandbox=True)
    assert (stored(ledger), audit(ledger, trust_code=True).status) == ([file], 0)
    (folder / file).write_text("WORD = 'Edited'")
    assert "Edited" in audit(ledger, study=study).disclosure


def test_a_file_of_sql_is_stored(folder, ledger):
    (folder / "views.sql").write_text("CREATE VIEW one AS SELECT 1;")
    study = write_study(folder, options=", tables=Path(__file__).with_name('views.sql')", n=1)
    run_study(ledger, study=study, sandbox=True)
    assert stored(ledger) == ["views.sql"]


@pytest.mark.parametrize(
    "listing",
    [
        "Path('lib').glob('*.py')",
        "Path(__file__).with_name('lib').rglob('*.py')",
        "Path('lib').iterdir()",
        "glob.glob('lib/*')",
        "os.listdir('lib')",
    ],
)
def test_a_listing_never_silently_loses_the_files_that_the_rehearsal_did_not_read(folder, ledger, listing):
    top = f"import glob, os; FILES = list({listing}); open('lib/words.py').close()"
    with pytest.raises(InputError, match=r'did not read lib/unused.py.*files=\["lib/'):
        run_study(ledger, study=write_study(folder, top=top, n=1), sandbox=True)


def test_a_listing_may_be_read_whole_or_be_declared(folder, ledger):
    top = "ALL = [path.read_text() for path in Path('lib').glob('w*')], list(Path().glob('*.py'))"
    run_study(ledger, study=write_study(folder, top=top, options=", files=['sim*']", n=1), sandbox=True)
    assert stored(ledger) == ["lib/words.py", "simulate.py"]


def test_an_absolute_path_in_the_plan_is_refused(folder, ledger):
    (table := folder / "table.csv").write_text("a\n1\n")
    (plan := folder / "plan.toml").write_text(f"path = '{table}'")
    study = write_study(folder, "import polars; polars.read_csv(plan.path)", n="1; path: str = ''")
    with pytest.raises(InputError, match="absolute path"):
        run_study(ledger, plan, study=study, sandbox=True)


@pytest.mark.skipif(not os.path.isfile("/etc/hosts"), reason="It needs a file of the system's.")
def test_a_file_of_the_system_is_outside_the_folder_too(folder, ledger):
    with pytest.raises(InputError, match="outside its folder"):
        run_study(ledger, study=write_study(folder, "Path('/etc/hosts').read_text()"), sandbox=True)


def test_a_rehearsal_leaves_no_simulated_results_among_the_users_files(folder, ledger):
    (folder / "results.csv").write_text("Real")
    top = """
    from studyledger.analyses import summary
    def analyse(db, plan):
        db.sql("COPY (SELECT 'Simulated') TO 'results.csv'")
        Path(__file__).with_name("figure.svg").write_text("Simulated")
        return summary(db, "Done")
    """
    run_study(ledger, study=write_study(folder, top=top, n=1), sandbox=True)
    assert ((folder / "results.csv").read_text(), (folder / "figure.svg").exists()) == ("Real", False)


def test_no_key_reaches_the_ledger_or_a_message(folder, ledger):
    key = os.environ["ANTHROPIC_API_KEY"]
    (folder / "groq.txt").write_text("gsk_" + "aB3d" * 13)
    (folder / "other.toml").write_text(f'MISTRAL_API_KEY = "{"aB3d" * 8}"')
    (folder / "powershell.txt").write_text(key, encoding="utf-16")
    (folder / "plain.txt").write_text("api_key = read_it_from_the_environment_of_the_process")
    with pytest.raises(InputError, match="RuntimeError") as raised:
        run_study(ledger, study=write_study(folder, "import os; raise RuntimeError(dict(os.environ))"))
    run_study(ledger, study=write_study(folder, options=", files=['*.t*']", n=1), register_only=True)
    stop_study(ledger, f"{key} has leaked")
    assert (stored(ledger), key in ledger.read_text(), key in str(raised.value)) == (
        ["plain.txt"],
        False,
        False,
    )


def test_an_error_in_a_plans_own_code_is_one_line(folder, ledger):
    said = cli("run", ledger, "--study", write_study(folder, calls="1 / 0"), "--sandbox", status=2).stderr
    assert said == "studyledger: the study raised ZeroDivisionError: division by zero (small.py, line 8)\n"
