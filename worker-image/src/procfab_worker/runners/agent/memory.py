"""What the agent keeps in `ctx.state`: a thread for each open request, and the conversation that they end up in."""

from dataclasses import asdict, dataclass, field
from typing import Any

from procfab_worker import Context
from procfab_worker.runners.agent import prompts, text
from procfab_worker.runners.agent.files import Files

Message = dict[str, Any]

MAX_STATE_BYTES = 4 * 1024 * 1024  # half the limit: the runtime holds several copies, in a small pod
MAX_ALARMS = 1000  # the kernel's limit, so any more that are listed here have been dropped
MAX_REFUSED_SCHEMAS = 256
MIN_MESSAGE_BYTES = 256


@dataclass
class Job:
    """A child or a background call. While `call` is set, the model has not been told that it must wait."""

    label: str
    is_child: bool
    limit: int  # bytes of its result to keep
    call: str | None


@dataclass
class Thread:
    messages: list[Message] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    spawned: dict[str, int] = field(default_factory=dict)  # how often each delegate was given each input
    opened_by: str | None = None  # the alarm, if it was one
    answered: bool = False
    warned: bool = False
    noted: str = ""  # what it was last told of its circumstances

    @property
    def is_blocked(self) -> bool:
        return any(job.call for job in self.jobs.values())

    def tell(self, words: str) -> None:
        self.messages.append({"role": "user", "content": words})
        self.answered = False

    def hear(self, id: str, outcome: str) -> None:
        """A job has ended. Its outcome is its call's result if that is still awaited, and otherwise news."""
        job = self.jobs.pop(id, None)
        if job and job.call:
            self._fill(job.call, text.cut(outcome, job.limit))
        elif job:
            self.interrupt(prompts.finished(id, job.label, text.cut(outcome, job.limit)))

    def interrupt(self, news: str) -> None:
        """The model should hear this now, so it learns that its open calls are still running."""
        for job in self.jobs.values():
            job.call = None
        self.tell(news)

    def stop_jobs(self) -> None:
        """The kernel has ended them."""
        for id in sorted(self.jobs, key=lambda id: self.jobs[id].call is None):
            self.hear(id, prompts.STOPPED)
        self.spawned.clear()

    def _fill(self, call: str, result: str) -> None:
        for message in reversed(self.messages):
            if message.get("tool_call_id") == call:
                message["content"] = result
                return


class Memory:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.history: list[Message] = ctx.state.get("conversation", [])
        self.alarms: dict[str, str] = ctx.state.get("alarms", {})  # each one's request
        self.refused_schemas: list[str] = ctx.state.get("refusedSchemas", [])
        self._has_note: bool = ctx.state.get("hasNote", False)
        self._threads = {request: _thread(kept) for request, kept in ctx.state.get("threads", [])}
        self._converses = ctx.type == "Scoped"
        for request in [request for request in self._threads if request not in (ctx.request, *ctx.open_requests)]:
            self._close(request)
        self.thread = self._threads.setdefault(ctx.request, Thread())
        # Files are remembered as messages are: by a whole conversation, or by one open request.
        self._work = {key: kept for key, kept in ctx.state.get("work", {}).items() if key in ("", *self._threads)}
        work = self._work.setdefault("" if self._converses else ctx.request, {"files": {}, "shell": {}})
        self.files = Files(ctx, work["files"])
        self.shell: Message = work["shell"]

    @property
    def is_waiting(self) -> bool:
        """A resident's alarm outlives the answer. Another's would be dropped, so the answer waits for it."""
        return bool(self.thread.jobs) or (not self._ctx.resident and self._ctx.request in self.alarms.values())

    @property
    def other_requests(self) -> list[str]:
        """A line for each request that this conversation has yet to answer."""
        return [text.cut(thread.messages[0]["content"], 300) for thread in self._others if not thread.answered][-10:]

    @property
    def transcript(self) -> list[Message]:
        """An answer that is still being judged is part of the conversation, though it may yet come back."""
        judged = [message for thread in self._others if thread.answered for message in thread.messages]
        return [*self.history, *judged, *self.thread.messages]

    def note(self, circumstances: str) -> None:
        """Tells the model of a change, also since an earlier request of the conversation."""
        is_outdated = self._has_note and not circumstances
        if circumstances != self.thread.noted or is_outdated:
            self.thread.tell(circumstances or prompts.AS_USUAL)
        self.thread.noted, self._has_note = circumstances, self._converses and bool(circumstances)

    def start_over(self) -> None:
        self.thread.stop_jobs()
        self._forget_alarms(self._ctx.request)

    def save(self) -> None:
        limit = MAX_STATE_BYTES // 4
        while text.size(state := self._written()) > MAX_STATE_BYTES and limit >= MIN_MESSAGE_BYTES:
            for messages in (self.history, *(thread.messages for thread in self._threads.values())):
                messages[:] = [shortened(message, limit) for message in messages]
            limit //= 4
        if text.size(state) > MAX_STATE_BYTES:
            self._keep_only_the_ends()
        self._ctx.state = self._written()

    @property
    def _others(self) -> list[Thread]:
        others = (thread for thread in self._threads.values() if thread is not self.thread and thread.messages)
        return list(others) if self._converses else []

    def _close(self, request: str) -> None:
        thread = self._threads.pop(request)
        if not self._ctx.resident:
            self._forget_alarms(request)
        if self._converses:
            if not thread.answered:
                thread.stop_jobs()
                thread.messages.append({"role": "assistant", "content": prompts.ENDED})
            self.history += thread.messages

    def _forget_alarms(self, request: str) -> None:
        self.alarms = {id: owner for id, owner in self.alarms.items() if owner != request}

    def _keep_only_the_ends(self) -> None:
        """For so many messages that even short ones do not fit."""
        for messages in (self.history, *(thread.messages for thread in self._threads.values())):
            if (last := max(boundaries(messages), default=0)) > 1:
                messages[1:last] = [{"role": "user", "content": f"[... {last - 1} messages cut ...]"}]

    def _written(self) -> Message:
        work = {key: kept for key, kept in self._work.items() if any(kept.values())}
        return ({"work": work} if work else {}) | {
            "conversation": self.history,
            "threads": [[request, asdict(thread)] for request, thread in self._threads.items()],
            "alarms": dict(list(self.alarms.items())[-MAX_ALARMS:]),
            "hasNote": self._has_note,
            "refusedSchemas": self.refused_schemas[-MAX_REFUSED_SCHEMAS:],
        }


def _thread(kept: Message) -> Thread:
    thread = Thread(**kept)
    thread.jobs = {id: Job(**job) for id, job in kept["jobs"].items()}
    return thread


def boundaries(messages: list[Message]) -> list[int]:
    """Where a transcript can be split without parting a call from its result."""
    return [index for index, message in enumerate(messages) if message["role"] != "tool"]


def shortened(message: Message, limit: int) -> Message:
    """A message that is too long also loses its reasoning."""
    if text.size(message) <= limit:
        return message
    short: Message = {name: message[name] for name in ("role", "content", "tool_call_id") if name in message}
    if message.get("content"):
        short["content"] = text.cut(message["content"], limit)
    if "tool_calls" in message:
        short["tool_calls"] = [_shortened_call(call, limit) for call in message["tool_calls"]]
    return short


def _shortened_call(call: Message, limit: int) -> Message:
    cut = {"arguments": '{"note":"the arguments were cut"}'} if len(call["function"]["arguments"]) > limit else {}
    return {"id": call["id"], "type": "function", "function": call["function"] | cut}
