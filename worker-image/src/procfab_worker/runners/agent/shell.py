"""The shell and the file tools. Each call is a step that runs once, and notes the pod that it ran in."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from procfab_worker import Context, Denied, Invalid, OutcomeUnknown, ProcfabError
from procfab_worker.runners.agent import media, prompts, text
from procfab_worker.runners.agent.memory import Memory, Message
from procfab_worker.runners.agent.toolbox import Tool, digest, own, string

DEFAULT_SECONDS, MAX_SECONDS = 120, 1800
DEFAULT_LINES = 2000

Work = Callable[..., Awaitable[Message]]
"""Returns the call's `text`, and with it a `file` if it has stored one."""

_PATH = string("Absolute, or from /workspace.")


class ShellTools:
    """`memory.shell` has the number of `calls`, the last one's `pod`, and the repositories' `edits` after it."""

    def __init__(self, ctx: Context, memory: Memory) -> None:
        assert ctx.shell
        self._ctx = ctx
        self._shell = ctx.shell
        self._memory = memory
        self._in_order = asyncio.Lock()
        self._halted_at: int | None = None  # the length of the thread when a reply's calls were stopped

    def __iter__(self) -> Iterator[Tool]:
        seconds = _integer(f"Seconds until it is killed: {DEFAULT_SECONDS} unless given, and at most {MAX_SECONDS}.")
        about = (
            "Run a command in a new bash, in /workspace, with no input. Gives its output and its exit code. Files stay "
            "from call to call, and variables and `cd` do not. Calls in one reply run in order."
        )
        yield self._tool("shell", about, self._run, "command", command=string("The command."), timeout=seconds)
        about = "Read lines of a text file, or look at an image or a PDF."
        lines = {"first_line": _integer("From 1."), "lines": _integer(f"How many: {DEFAULT_LINES} unless given.")}
        yield self._tool("read_file", about, self._read, "path", path=_PATH, **lines)
        about = "Create or replace a text file, and the folders above it."
        yield self._tool("write_file", about, self._write, "path", "content", path=_PATH, content=string("All of it."))
        fields = {
            "old_text": string("Exactly as the file has it, and enough to occur only once."),
            "new_text": string("What takes its place."),
            "replace_all": {"type": "boolean", "description": "Replace every occurrence."},
        }
        about = "Replace text in a file."
        yield self._tool("edit_file", about, self._edit, "path", "old_text", "new_text", path=_PATH, **fields)
        about = "Store a file as it is now, so that your answer or another agent's input can hold it."
        yield self._tool("attach_file", about, self._attach, "path", path=_PATH, name=string("Default: its own."))

    def _tool(self, name: str, about: str, work: Work, /, *required: str, **fields: Message) -> Tool:
        async def run(**arguments: Any) -> str:
            async with self._in_order:
                return await self._once(name, work, arguments)

        return own(name, about, run, *required, **fields)

    async def _once(self, name: str, work: Work, arguments: Message) -> str:
        ctx, kept, files = self._ctx, self._memory.shell, self._memory.files
        if self._halted_at == len(self._memory.thread.messages):
            return prompts.NOT_RUN
        self._halted_at = None  # a thread that is compacted can come to that length again
        kept["calls"] = kept.get("calls", 0) + 1
        # A later attempt must not be given this outcome, since its files may not show it.
        key = f"{name} {kept['calls']} {digest(json.dumps([ctx.request, ctx.attempt, arguments], sort_keys=True))}"
        try:
            done = await ctx.step(key, lambda: self._perform(name, work, arguments), idempotent=False)
        except OutcomeUnknown:
            done = {"text": prompts.INTERRUPTED, "halts": True, "pod": kept.get("pod", "lost")}
        kept.update({fact: done[fact] for fact in ("pod", "edits") if fact in done})
        if done.get("halts"):
            self._halted_at = len(self._memory.thread.messages)
        if "file" in done:
            files.add(done["file"], made=True, attached=name == "attach_file")
        return str(done["text"])

    async def _perform(self, name: str, work: Work, arguments: Message) -> Message:
        shell, kept, note = self._shell, self._memory.shell, ""
        if kept.get("pod", shell.pod) != shell.pod:
            if not shell.is_durable:
                return {"pod": shell.pod, "halts": True} | await self._restore(kept.get("edits"))
            note = prompts.WORKSPACE_KEPT
        try:
            await self._bring_files(text.of_value(arguments))
            done = await work(**arguments)
        except ProcfabError as error:
            done = {"text": text.of_error(error)}
        if shell.repositories and not shell.is_durable and name not in ("read_file", "attach_file"):
            done["edits"] = await self._save(kept.get("edits"))
        return done | {"text": note + done["text"], "pod": shell.pod}

    async def _bring_files(self, arguments: str) -> None:
        wanted = self._memory.files.for_shell(arguments)
        for path in await self._shell.missing(list(wanted)):
            try:
                copy = await self._ctx.get_file(wanted[path])
            except (Denied, Invalid):  # it is plain JSON, which matters only to a call that takes it for a file
                if wanted[path]["$file"] in arguments:
                    raise
                continue
            with copy.open("rb") as source:
                copy.unlink()  # or the pod's disk would hold it twice
                await self._shell.copy_in(source, path)

    async def _save(self, last: Message | None) -> Message | None:
        """A reference to the edits, or why there is none, or None if there are no edits."""
        try:
            if not (edits := await self._shell.edits()):
                return None
            data = json.dumps(edits).encode()
            if last and last.get("sha256") == hashlib.sha256(data).hexdigest():
                return last
            return await self._ctx.put_file(data, "edits.json")
        except ProcfabError as error:
            return {"error": text.cut(str(error), 300)}

    async def _restore(self, edits: Message | None) -> Message:
        problem = edits and edits.get("error")
        if edits and not problem:
            try:
                await self._shell.restore(json.loads((await self._ctx.get_file(edits)).read_bytes()))
            except ProcfabError as error:
                problem = str(error)
        words = prompts.new_pod(bool(self._shell.repositories), bool(edits), problem)
        return {"text": words, "edits": None if problem else edits}

    async def _run(self, command: str, timeout: int = DEFAULT_SECONDS) -> Message:
        if not 1 <= timeout <= MAX_SECONDS:
            raise Invalid(f"timeout is from 1 to {MAX_SECONDS} seconds; run longer work in the background")
        output, code = await self._shell.run(command, timeout, self._ctx.progress)
        ending = f"[killed after {timeout} s, its time limit]" if code is None else f"[exit code {code}]"
        return {"text": f"{output.removesuffix(chr(10))}\n{ending}" if output else ending}

    async def _read(self, path: str, first_line: int = 1, lines: int = DEFAULT_LINES) -> Message:
        if media.is_media(path):
            return {"file": (reference := await self._stored(path, None)), "text": text.of_value(reference)}
        return {"text": await self._shell.read(path, max(first_line, 1), max(lines, 1))}

    async def _write(self, path: str, content: str) -> Message:
        await self._shell.write(path, content)
        return {"text": f"Wrote {text.size(content)} bytes."}

    async def _edit(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> Message:
        count = await self._shell.edit(path, old_text, new_text, replace_all)
        return {"text": "Replaced." if count == 1 else f"Replaced {count} times."}

    async def _attach(self, path: str, name: str | None = None) -> Message:
        reference = await self._stored(path, name)
        short = text.of_value({"$file": reference["name"]})
        return {"file": reference, "text": f"Attached {reference['size']} bytes. In JSON, write {short} for it."}

    async def _stored(self, path: str, name: str | None) -> Message:
        import tempfile  # which is slow, and most agents have no shell

        with tempfile.TemporaryFile() as copy:
            await self._shell.copy_out(path, copy)
            return await self._ctx.put_file(copy, name or path.rpartition("/")[2])


def _integer(description: str) -> Message:
    return {"type": "integer", "description": description}
