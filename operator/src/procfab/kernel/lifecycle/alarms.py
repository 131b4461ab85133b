"""Alarms, and the ticks of a schedule."""

from procfab.kernel.ledger import files
from procfab.kernel.lifecycle import requests
from procfab.kernel.txn.unit_of_work import UnitOfWork
from procfab.model.documents import pack, text
from procfab.model.fields import Json
from procfab.model.reasons import Cause, Reason
from procfab.model.records import Alarm, EventKind, Process, Request, Role
from procfab.model.values import BadValue, Checked, encode
from procfab.rules.requests import MAX_SELF_WAKES, may_wake_itself
from procfab.rules.schedule import BadSchedule, next_tick

MAX_ALARMS = 1000  # for one process


def set_alarm(work: UnitOfWork, request: Request, name: str, message: Json, due_at: float, by: Process) -> None:
    process = work.process(request.process)
    if work.tx.count(Alarm, process=process.id) >= MAX_ALARMS:
        raise BadValue(f'process "{process.name}" has {MAX_ALARMS} alarms set, which is the limit')
    what = "the alarm's message"
    if isinstance(message, Checked):
        body = files.value_of(by, Checked.of(pack({"id": name}, message=encode(message, what))), what)
    else:
        body = files.value_of(by, {"id": name, "message": message}, what)
    files.pass_on(work, by, body, request)
    put(work, request, name, body, due_at)


def put(work: UnitOfWork, request: Request, name: str, body: bytes, due_at: float) -> Alarm:
    process = work.touch(work.process(request.process))
    cancel(work, process, name)
    id, position = f"{process.id}/{name}", process.next_position()
    return work.tx.add(
        Alarm(id=id, process=process.id, request=request.id, position=position, due_at=due_at, body=body)
    )


def cancel(work: UnitOfWork, process: Process, name: str) -> Request | None:
    """Returns the request that had the alarm. One that has fired, or never was, is no error."""
    alarm = work.tx.get(Alarm, f"{process.id}/{name}")
    if alarm is None:
        return None
    work.tx.remove(alarm)
    return work.tx.get(Request, alarm.request)


def fire(work: UnitOfWork, process: Process, alarm: Alarm) -> None:
    """Gives the alarm the next turn. It stays until a pod takes that, so a request that ends first hands it on."""
    request, body = work.tx.get(Request, alarm.request), work.tx.read(alarm, "body")
    assert body
    if request and request.finished_at is None:
        event = requests.post(work, request, EventKind.ALARM)
        event.alarm, event.body, process.turn = alarm.id, body, event.id
        return
    work.tx.remove(alarm)
    if not may_wake_itself(process):
        message = f"an alarm was dropped after {MAX_SELF_WAKES} in a row without outside input; use spec.schedule"
        work.warn(process, Cause(Reason.SELF_WAKE_LIMIT, message))
        return
    process.self_wakes += 1
    request = requests.record(work, process, Role.ALARM)
    files.pass_on(work, process, body, request)
    process.turn = requests.deliver(work, request, body).id


def reschedule(work: UnitOfWork, process: Process, last_tick: float | None = None) -> None:
    """The next tick is after now, so that however many ticks were missed, one runs."""
    process.next_tick = process.spec_fault = None
    try:
        if process.spec.schedule:
            process.next_tick = next_tick(process.spec.schedule, work.now, last_tick)
    except BadSchedule as error:
        process.spec_fault = Cause(Reason.INVALID_SPEC, str(error))
        work.warn(process, process.spec_fault)


def tick(work: UnitOfWork, process: Process) -> None:
    assert process.spec.schedule
    reschedule(work, process, process.next_tick)
    if work.tx.exists(Request, process=process.id, finished_at=None, role=Role.TICK):
        if not process.spec.suspend:
            work.warn(process, Cause(Reason.TICK_SKIPPED, "a tick was skipped, as the last one is still open"))
    elif refusal := requests.refusal(work, process):
        work.warn(process, Cause(Reason.TICK_SKIPPED, refusal.message))
    else:
        requests.open_request(work, process, Role.TICK, text(process.spec.schedule.input))
