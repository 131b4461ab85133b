"""`procfab-store`: backup and restore, in the operator's pod. The backup goes by standard output and input."""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from procfab.server import configuration
from procfab.store import archive, backup
from procfab.store.connection import StoreBusy, StoreError

_config = click.option(
    "--config", type=click.Path(path_type=Path), default=configuration.PATH, show_default=True, help="The settings."
)


@click.group()
def main() -> None:
    """Back up and restore the operator's store. Run it with `kubectl exec` in the operator's pod."""


@main.command("backup")
@_config
def back_up(config: Path) -> None:
    """Write a consistent backup to standard output. The operator may be running."""
    if sys.stdout.isatty():
        raise click.ClickException("a terminal would garble the backup; redirect it to a file, and leave out -t")
    with _reported():
        summary = asyncio.run(backup.back_up(configuration.read(config).store, sys.stdout.buffer))
    click.echo(f"backed up {summary}", err=True)


@main.command()
@_config
@click.option("--replace", is_flag=True, help="Overwrite a store that is not empty.")
@click.option("--wait", type=click.IntRange(0), default=60, show_default=True, help="Seconds for operators to stop.")
def restore(config: Path, replace: bool, wait: int) -> None:
    """Make the backup on standard input the store. If it fails, the store stays as it was."""
    settings, give_up = configuration.read(config).store, time.monotonic() + wait
    with _reported():
        reader = _reader()
        while True:
            try:
                summary = asyncio.run(backup.restore(settings, reader, replace=replace))
                break
            except StoreBusy:
                if time.monotonic() >= give_up:
                    raise
                time.sleep(0.25)
    click.echo(f"restored {summary}", err=True)


@main.command()
def verify() -> None:
    """Check that the backup on standard input is whole, and that this release can restore it."""
    with _reported():
        click.echo(f"a whole backup of {backup.verify(_reader())}", err=True)


def _reader() -> archive.Reader:
    if sys.stdin.isatty():
        raise click.ClickException("the backup is read from standard input; redirect it from a file, and leave out -t")
    return archive.Reader(sys.stdin.buffer)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (StoreError, OSError) as error:
        raise click.ClickException(str(error)) from None
