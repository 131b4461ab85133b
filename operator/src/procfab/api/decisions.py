"""The routes that list what waits for a person, and take their word on it."""

from typing import Any, Literal

from aiohttp import web
from pydantic import Field, ValidationError

from procfab.api import schemas
from procfab.api.access import Right
from procfab.api.problems import bad_request
from procfab.api.routing import READ, ApiCall, PageSize, Query, Reply, Route, paged, reply
from procfab.kernel.query import reports
from procfab.model import kinds
from procfab.model.fields import Model, Object, Timestamp, explain
from procfab.model.values import dump
from procfab.services import decisions
from procfab.services.requests import ID_PATTERN


class Decision(Model):
    id: str
    namespace: str
    process: str
    """The process that waits. For a delegate, it is the Pending child."""
    contract: str
    kind: Literal["question", "tool", "delegate", "failure", "budget"]
    question: str
    """One line."""
    subject: Object
    """All that is to be decided, with the exact arguments."""
    created_at: Timestamp
    expires_at: Timestamp
    """When it is denied, if nobody has decided."""
    verdict: str | None = None
    """What was decided, and by whom."""


class DecisionList(schemas.Page):
    items: list[Decision]


class Denial(Model):
    id: str = Field("", pattern=f"^$|{ID_PATTERN}")
    """Which decision. It is needed if the process waits for several, and makes sure that it is the one you read."""
    reason: str = Field("", max_length=1000)
    """Why, for the journal and the process."""


class Approval(Denial):
    answer: Any = None
    """The reply to a question, advice for another try after a failure, or what to add to a budget."""


class ByAge(Query):
    after: str = Field("", max_length=100)
    """The `next` of the page before."""
    limit: PageSize = 200
    """The most items for one page."""


async def list_decisions(call: ApiCall[ByAge]) -> web.Response:
    """What waits for a person in a namespace, oldest first."""
    return _page(await call.kernel.run(reports.open_decisions, call.namespace), call.query)


async def get_decisions(call: ApiCall[ByAge]) -> web.Response:
    """What one process waits for, oldest first."""
    await call.process()
    return _page(await call.kernel.run(reports.open_decisions, call.namespace, call.name), call.query)


async def approve(call: ApiCall[Query]) -> web.Response:
    """Approves what a process waits for, or answers its question."""
    return await _decide(call, Approval)


async def deny(call: ApiCall[Query]) -> web.Response:
    """Refuses what a process waits for."""
    return await _decide(call, Denial)


def _page(found: list[Object], query: ByAge) -> web.Response:
    def cursor(decision: Object) -> str:
        return f"{decision['createdAt']}_{decision['id']}"

    later = sorted((decision for decision in found if cursor(decision) > query.after), key=cursor)
    items, next = paged(later, query.limit, cursor)
    return reply(dump({"items": items} | ({"next": next} if next else {})))


async def _decide(call: ApiCall[Query], shape: type[Denial]) -> web.Response:
    try:
        word = shape.model_validate_json(await call.body() or "{}")
    except ValidationError as error:
        raise bad_request(explain(error, "body")) from None
    fields: Object = word.model_dump() | {"id": word.id or None, "approve": shape is Approval}
    return reply(dump(await decisions.decide(call.backend, call.namespace, call.name, user=call.user, **fields)))


_APPROVE = Right("approve", kinds.PROCESS, is_named=True, is_remembered=False)
_LIST = {200: Reply("A page.", DecisionList)}
_DECIDED = {200: Reply("The decision, with its verdict.", Decision)}
_REFUSALS = {
    403: "`Forbidden`: RBAC does not allow it. `NotAPerson`: the caller is a worker.",
    409: "`AlreadyDecided`: the message says by whom, or that it expired.",
    422: "`Unsuitable`: the answer does not suit the question, or `id` is needed.",
}

ROUTES = [
    Route("GET", "/decisions", list_decisions, Right("list", kinds.PROCESS), _LIST, ByAge),
    Route("GET", "/processes/{name}/decisions", get_decisions, READ, _LIST, ByAge),
    Route("POST", "/processes/{name}/approve", approve, _APPROVE, _DECIDED, body=Approval, refusals=_REFUSALS),
    Route("POST", "/processes/{name}/deny", deny, _APPROVE, _DECIDED, body=Denial, refusals=_REFUSALS),
]
