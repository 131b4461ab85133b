"""`script` and `handler` workers: a module with `on_input`, and perhaps `on_child_exit` and `on_alarm`."""

import contextlib
import importlib
import inspect
import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from procfab_worker import raised, values
from procfab_worker.context import Alarm, Context, Exit


class LoadError(Exception):
    """The worker's code cannot be run."""


class PythonRunner:
    def __init__(self, load: Callable[[], ModuleType], description: str) -> None:
        """Load now, while the pod may still be unclaimed. A failure is kept, for the turns to report."""
        self.module = ""
        self._cleanup = contextlib.ExitStack()
        self._code: ModuleType | None = None
        self._problem = f"{description} defines no function on_input(ctx, input)"
        self._cause: BaseException | None = None
        try:
            self._code = load()
            self.module = self._code.__name__
        except (Exception, SystemExit) as error:
            self._problem = f"{description} failed to load: {type(error).__name__}: {raised.describe(error)}"
            self._cause = error

    @classmethod
    def from_handler(cls, name: str) -> "PythonRunner":
        return cls(lambda: importlib.import_module(name), f'handler "{name}"')

    @classmethod
    def from_script(cls, source: str, filename: str | None = None) -> "PythonRunner":
        # dataclasses, typing and pickle find a class's module by its name, so each script needs a name of its own.
        names = (f"procfab_script{number or ''}" for number in itertools.count())
        module = ModuleType(next(name for name in names if name not in sys.modules))
        sys.modules[module.__name__] = module
        cleanup = contextlib.ExitStack()
        cleanup.callback(sys.modules.pop, module.__name__, None)

        def load() -> ModuleType:
            cleanup.enter_context(_importable(module.__name__, source, filename))
            execute(source, filename, vars(module))
            return module

        runner = cls(load, "the script")
        runner._cleanup = cleanup
        return runner

    async def handle(self, ctx: Context, kind: str, event: Any) -> object:
        if not callable(getattr(self._code, "on_input", None)):
            raise LoadError(self._problem) from self._cause
        if kind == "exit":
            name, event = "on_child_exit", Exit.parse(event)
        elif kind == "alarm":
            name, event = "on_alarm", Alarm(event["id"], event.get("message"), event.get("isResult", False))
        else:
            name = "on_input"
        handler = getattr(self._code, name, None)
        answer = None if handler is None else handler(ctx, event)
        return await answer if inspect.isawaitable(answer) else answer

    def close(self) -> None:
        self._cleanup.close()


@contextlib.contextmanager
def _importable(name: str, source: str, filename: str | None) -> Iterator[None]:
    """Put the script on `sys.path`, where a pool's new interpreter looks for the functions and classes it is sent."""
    folder = f"/tmp/.procfab-{os.urandom(8).hex()}"  # tempfile, shutil and pathlib are slow to import
    os.mkdir(folder, 0o700)  # noqa: PTH102
    with open(f"{folder}/{name}.py", "x", encoding="ascii") as file:  # noqa: PTH123
        file.write(f"import {__name__}\n{__name__}.execute({source!a}, {filename!a}, globals())\n")
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry != folder]
        sys.path_importer_cache.pop(folder, None)
        with contextlib.suppress(OSError):
            for parent, _, files in os.walk(folder, topdown=False):
                for each in files:
                    os.unlink(f"{parent}/{each}")  # noqa: PTH108
                os.rmdir(parent)  # noqa: PTH106


def execute(source: str, filename: str | None, namespace: dict[str, Any]) -> None:
    if filename:
        namespace["__file__"] = filename
    else:
        filename = f"<script {values.digest(source)[:6]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    exec(compile(source, filename, "exec", dont_inherit=True), namespace)
