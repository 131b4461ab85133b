"""`procfab-store`: backup and restore, in the operator's pod. The backup goes by standard output and input."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from procfab.blobs.base import BlobError
from procfab.blobs.places import Blobs
from procfab.model.refusals import NoRoom
from procfab.server import configuration
from procfab.store import archive, backup
from procfab.store.connection import StoreBusy, StoreError

_config = click.option(
    "--config", type=click.Path(path_type=Path), default=configuration.PATH, show_default=True, help="The settings."
)
_wait = click.option(
    "--wait", type=click.IntRange(0), default=150, show_default=True, help="Seconds for operators to stop."
)


@click.group()
def main() -> None:
    """Back up and restore the operator's store. Run it with `kubectl exec` in the operator's pod."""


@main.command("backup")
@_config
@click.option("--stopped", is_flag=True, help="Wait until no operator has the store open, as a move needs.")
@click.option(
    "--without-files", is_flag=True, help="Leave out the bytes of files, as for a bucket with its own backup."
)
@_wait
def back_up(config: Path, stopped: bool, without_files: bool, wait: int) -> None:
    """Write a consistent backup to standard output. The operator may be running."""
    if sys.stdout.isatty():
        raise click.ClickException("a terminal would garble the backup; redirect it to a file, and leave out -t")
    settings = configuration.read(config)
    blobs = None if without_files else Blobs(settings.files, settings.store)
    with _reported():
        copy = partial(backup.back_up, settings.store, sys.stdout.buffer, blobs, alone=stopped)
        summary = _when_free(copy, wait if stopped else 0)
    click.echo(f"backed up {summary}", err=True)


@main.command()
@_config
@click.option("--replace", is_flag=True, help="Overwrite a store that is not empty.")
@_wait
def restore(config: Path, replace: bool, wait: int) -> None:
    """Make the backup on standard input the store. If it fails, the store stays as it was."""
    settings = configuration.read(config)
    blobs = Blobs(settings.files, settings.store)
    with _reported():
        summary = _when_free(partial(backup.restore, settings.store, _reader(), blobs, replace=replace), wait)
    click.echo(f"restored {summary}", err=True)


@main.command()
def verify() -> None:
    """Check that the backup on standard input is whole, and that this release can restore it."""
    with _reported():
        click.echo(f"a whole backup of {backup.verify(_reader())}", err=True)


def _when_free(copy: Callable[[], Coroutine[Any, Any, archive.Summary]], patience: float) -> archive.Summary:
    give_up, has_said = time.monotonic() + patience, False
    while True:
        try:
            return asyncio.run(copy())
        except StoreBusy as error:
            if time.monotonic() >= give_up:
                raise
            if not has_said:
                click.echo(f"waiting: {error}; the chart's store.maintenance stops the operator", err=True)
        has_said = True
        time.sleep(0.25)


def _reader() -> archive.Reader:
    if sys.stdin.isatty():
        raise click.ClickException("the backup is read from standard input; redirect it from a file, and leave out -t")
    return archive.Reader(sys.stdin.buffer)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (StoreError, OSError, BlobError, NoRoom) as error:
        raise click.ClickException(str(error)) from None
