"""Kubernetes Events. They are a courtesy: status and the journal have the same facts, so one may be dropped."""

import asyncio
import logging
import time
from contextlib import suppress

from procfab.kernel.core import News
from procfab.kernel.work import Notice
from procfab.kube.client import ApiError, Client
from procfab.model import kinds
from procfab.model.fields import Object
from procfab.rules.conditions import timestamp

_BACKLOG = 1000

log = logging.getLogger(__name__)


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._notices: asyncio.Queue[Notice] = asyncio.Queue(_BACKLOG)

    def hear(self, news: News) -> None:
        for notice in news.notices:
            self._add(notice)

    def _add(self, notice: Notice) -> None:
        process = notice.process
        about = {"namespace": process.namespace, "agentProcess": process.name, "reason": str(notice.reason)}
        log.info(notice.message, extra=about)
        if process.uid and not process.deleted:
            with suppress(asyncio.QueueFull):
                self._notices.put_nowait(notice)

    async def serve(self) -> None:
        while True:
            notice = await self._notices.get()
            try:
                await self._client.create(kinds.EVENT, _event(notice))
            except ApiError as error:
                log.debug("an Event was dropped: %s", error)


def _event(notice: Notice) -> Object:
    process, now = notice.process, timestamp(time.time())
    return {
        "metadata": {"namespace": process.namespace, "name": f"{process.name}.{time.time_ns():x}"},
        "involvedObject": {
            "apiVersion": kinds.PROCESS.api_version,
            "kind": kinds.PROCESS.name,
            "namespace": process.namespace,
            "name": process.name,
            "uid": process.uid,
        },
        "type": "Warning" if notice.warning else "Normal",
        "reason": notice.reason,
        "message": notice.message[:1024],
        "source": {"component": "procfab"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
