"""The container's first process. It reaps orphans, passes signals to the runtime, and writes the pod's log.

The runtime is its child, forked before the slow imports. It cannot do this work itself: its `wait` would take the exit
codes of the handler's own subprocesses, and a thread could not empty a pipe while C code holds the interpreter's lock,
or after a crash.

The runtime's descriptors 1 and 2 are one pipe, since nothing tells in which order two pipes were written to.
"""

import contextlib
import json
import os
import select
import signal
import socket
from typing import Any, NoReturn

from procfab_worker import logs
from procfab_worker.masking import Mask

READ_BYTES = 2**20  # the most that a pipe can be made to hold, so that one read empties it
_IGNORED_UNLESS_HANDLED = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FORWARDED = (signal.SIGTERM, signal.SIGINT, *_IGNORED_UNLESS_HANDLED)


class PodLog(logs.Tail):
    """The runtime's access to the log that the supervisor keeps."""

    def __init__(self, pipe: int, control: socket.socket) -> None:
        self._pipe = pipe  # its own descriptor, since a handler may redirect 1 and 2
        self._control = control
        self._replies = control.makefile("rb")

    def add(self, data: bytes) -> None:
        logs.write(self._pipe, data)

    def text(self) -> str:
        return str(self._ask(None))

    def learn(self, variables: list[str], files: list[str]) -> None:
        """Return once these secrets are masked."""
        self._ask([variables, files])

    def _ask(self, secrets: list[list[str]] | None) -> Any:
        self._control.sendall(json.dumps(secrets).encode() + b"\n")
        return json.loads(self._replies.readline())


def start() -> PodLog:
    """Fork, and return in the child, which goes on as the runtime."""
    output, pipe = os.pipe()
    supervisor_end, runtime_end = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)  # until each side has its handlers
    if runtime := os.fork():
        os.close(pipe)
        runtime_end.close()
        _Supervisor(runtime, output, supervisor_end).run()
    os.close(output)
    supervisor_end.close()
    os.dup2(pipe, 1)
    os.dup2(pipe, 2)
    for number in _IGNORED_UNLESS_HANDLED:
        signal.signal(
            number, lambda *_: None
        )  # as in any container's first process; a subprocess would inherit SIG_IGN
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    return PodLog(pipe, runtime_end)


class _Supervisor:
    def __init__(self, runtime: int, output: int, control: socket.socket) -> None:
        self._runtime = runtime
        self._output = output
        self._control = control
        self._requests = control.makefile("rb")
        self._sources = [output, control.fileno()]
        self._mask = Mask()
        self._tail = logs.Tail()
        self._held = b""  # an ending that may be the start of a secret
        os.set_blocking(output, False)

    def run(self) -> NoReturn:
        """Ends as the runtime did, and waits for nothing that the runtime left running."""
        signals = self._handle_signals()
        while (code := self._reap()) is None:
            ready, _, _ = select.select([signals, *self._sources], [], [])
            if signals in ready:
                os.read(signals, READ_BYTES)
            self._copy_output()  # before any reply, which must cover all that was written before its request
            if self._control.fileno() in ready:
                self._reply()
        self._copy_output()
        self._show(self._held)
        os._exit(code)

    def _handle_signals(self) -> int:
        """Returns a descriptor that each signal makes readable."""
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _FORWARDED:
            signal.signal(number, self._forward)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
        return reader

    def _forward(self, number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._runtime, number)

    def _reap(self) -> int | None:
        """The container's exit code, once the runtime has ended."""
        while True:
            child, status = os.waitpid(-1, os.WNOHANG)
            if child == self._runtime:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            if not child:
                return None

    def _copy_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._output, READ_BYTES):
                shown, self._held = self._mask.stream(self._held + data)
                self._show(shown)
            elif self._output in self._sources:
                self._sources.remove(self._output)

    def _show(self, data: bytes) -> None:
        self._tail.add(data)
        with contextlib.suppress(OSError):  # a log that nobody reads is no reason to end the turn
            logs.write(1, data)

    def _reply(self) -> None:
        with contextlib.suppress(ConnectionError):
            if request := self._requests.readline():
                if secrets := json.loads(request):
                    self._mask.learn(*secrets)
                self._control.sendall(json.dumps(None if secrets else self._tail.text()).encode() + b"\n")
                return
        self._sources.remove(self._control.fileno())
