"""Which pod is calling, and whether it still may."""

from dataclasses import dataclass

from procfab.kernel import pods
from procfab.kernel.work import Work
from procfab.model.records import Event, Pod, Process


@dataclass(frozen=True)
class Caller:
    """A pod, as its token names it."""

    namespace: str
    name: str
    uid: str


class Fenced(Exception):
    """The pod may do nothing more. It should exit, after `stay` seconds."""

    def __init__(self, message: str, stay: float = 0) -> None:
        super().__init__(message)
        self.stay = stay


class NotYet(Exception):
    """The pod is running before the store has heard that it was created."""


class TurnOver(Exception):
    pass


class Denied(Exception):
    """The contract does not grant it."""


def recognise(work: Work, caller: Caller) -> Pod:
    """The caller's pod, which may be warm."""
    pod = work.tx.get(Pod, f"{caller.namespace}/{caller.name}")
    if pod is None or pod.fenced_at is not None or pod.uid not in (None, caller.uid):
        raise Fenced(f'pod "{caller.name}" no longer serves a process', pods.stay(work, pod) if pod else 0)
    if pod.uid is None:
        raise NotYet(f'pod "{caller.name}" is not recorded yet')
    return pod


def identify(work: Work, caller: Caller) -> Pod:
    """The caller's pod, which must serve a process."""
    pod = recognise(work, caller)
    if pod.process is None:
        raise Fenced(f'pod "{caller.name}" is warm, and may do nothing until a process claims it')
    return pod


def current_turn(work: Work, caller: Caller) -> Event | None:
    pod = identify(work, caller)
    turn = work.tx.get(Event, work.process(pod.process).turn)
    return turn if turn and turn.pod == pod.id else None


def held_turn(work: Work, caller: Caller, id: str) -> tuple[Pod, Process, Event]:
    turn = current_turn(work, caller)
    if turn is None or turn.id != id:
        raise TurnOver("that turn is over")
    return identify(work, caller), work.touch(work.process(turn.process)), turn
