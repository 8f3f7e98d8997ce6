"""Printing on a terminal, which must not act on text from users and models."""

import time

import click

from ...schemas.wording import printable


def notice(text: str) -> None:
    """Tell the user something on standard error."""
    show(text, err=True)


def show(text: str, *, err: bool = False) -> None:
    """Print a result on standard output."""
    click.echo(printable(text, keep_newlines=True), err=err)


def wait_for_ctrl_c() -> None:
    """In short sleeps, because Ctrl-C does not end a wait with no time limit once polars is imported."""
    while True:
        time.sleep(0.2)
