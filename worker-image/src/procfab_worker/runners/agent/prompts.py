"""What the agent says to its model. It is kept short and plain, so that a small model can follow it."""

from typing import Any

from procfab_worker import Context
from procfab_worker.runners.agent import text

EMPTY = "Your reply was empty. Give your answer."
REPEATING = "You keep making the same call and getting the same result. Reply now with what you have."
ENDED = "(This request ended before it was answered.)"
STOPPED = "Stopped before it finished."
CUT_OFF = "Your reply was cut off at the output limit, so none of it was used and no call was made. Be briefer."
AS_USUAL = "[Note] All of your tools can be used now, and no earlier request is open."
NOT_RUN = "Not run, because of what happened to the call before it."
INTERRUPTED = (
    "Outcome unknown: the pod was lost during this call, which was stopped and has not been repeated. It may have "
    "done all of its work, part of it or none. Check before you try it again."
)
WORKSPACE_KEPT = "[Note] This is a new pod. /workspace is as it was. Other files and background processes are gone.\n"
SUMMARISE = (
    "Summarise this conversation for the assistant who will go on with it. Keep names, numbers, ids, decisions, "
    "what was tried and found, and what is still to do. Reply with the summary only."
)

_ROLES = {
    "Reviewer": (
        'You review another worker\'s answer. The input holds its "task", "rules", "input" and "result". '
        'Your verdict is "approve" if the result is good, "revise" if the worker should try again, or "reject" if '
        'that would not help. Say in "feedback" what is wrong.'
    ),
    "Recovery": (
        'Another worker has failed. The input holds its "task", "input" and failed "attempts". Your action is '
        '"retry" with advice in "feedback", "resolve" with the answer in "result", "escalate" to ask a person, or '
        '"fail" to give up.'
    ),
}


def system(ctx: Context, instructions: list[dict[str, str]]) -> str:
    """It holds nothing that changes from turn to turn, which would cost the cached prompt and the model's reasoning."""
    given = [document.name for document in ctx.document_info if not document.on_demand]
    checkouts = [f"/workspace/{path}: {url}" for path, url in (ctx.shell.repositories if ctx.shell else {}).items()]
    parts = [
        _ROLES.get(ctx.type),
        ctx.task.strip(),
        _listed("Rules:", ctx.rules),
        *(f'<document name="{name}">\n{ctx.documents.get(name, "").strip()}\n</document>' for name in given),
        *(f'<tool_server name="{each["server"]}">\n{each["text"].strip()}\n</tool_server>' for each in instructions),
        _listed("These repositories are checked out, at one commit and with no history:", checkouts),
        None if ctx.output_schema is None else shape(ctx.output_schema),
    ]
    return "\n\n".join(filter(None, parts))


def circumstances(tool_errors: list[dict[str, str]], other_requests: list[str]) -> str:
    parts = [
        _listed("These tool servers cannot be used now:", [f"{e['server']}: {e['message']}" for e in tool_errors]),
        _listed("You are still working on these earlier requests, and will answer them separately:", other_requests),
    ]
    return "\n\n".join(f"[Note] {part}" for part in parts if part)


def shape(schema: dict[str, Any]) -> str:
    return f"Give your final answer as JSON only, matching this JSON Schema:\n{text.of_value(schema)}"


def request(input: Any, shown: str) -> str:
    if input is None or (isinstance(input, str) and not input.strip()):
        return "Carry out the task."
    return shown


def feedback(why: str) -> str:
    return f"Your last attempt was not accepted: {why}\nCorrect that, and answer again."


def alarm(message: Any, *, is_own: bool) -> str:
    return f"{'Your alarm rings' if is_own else 'A message has come'}: {text.of_value(message)}"


def running(id: str) -> str:
    return f"Still running, with id {id}. You will be given its result. Go on with other work, or reply to wait for it."


def finished(id: str, label: str, outcome: str) -> str:
    return f"The call to {label} with id {id} has finished:\n{outcome}"


def new_pod(has_repositories: bool, had_edits: bool, problem: object) -> str:
    if problem:
        checkouts = f"Your edits to the repositories are LOST ({problem}), so make them again. "
    elif had_edits:
        checkouts = "Your edits to the repositories are back, as uncommitted changes, less the files that git ignores. "
    else:
        checkouts = "The repositories are checked out afresh. " if has_repositories else ""
    return (
        f"Not run: this is a new pod. {checkouts}The other files that you made, and your background processes, are "
        "gone. The files that you were given or have attached are safe. Make the call again if it still fits."
    )


def budget(warning: str) -> str:
    return f"The budget is nearly spent: {warning}. Finish now with what you have."


def summary(words: str) -> str:
    return f"Summary of the conversation so far:\n{words}"


def _listed(heading: str, items: list[str]) -> str | None:
    return "\n- ".join([heading, *items]) if items else None
