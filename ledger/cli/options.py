"""The arguments and options that several commands take."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
ledger_argument = click.argument("ledger", type=FILE)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
study_option = click.option("--study", type=FILE, help="The Python file of your own study.")
