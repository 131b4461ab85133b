"""Reading a worker pod's log."""

import asyncio

from procfab.kube.client import ApiError, Client, path_of
from procfab.model import kinds
from procfab.model.fields import Object

MAX_LINES = 10_000
_MAX_BYTES = 8 * 2**20
_PATIENCE = 3.0  # a lost node never answers
# A node serves no log until it has noticed that the container started, and a quick worker is done before that.
NOTICED_WITHIN = 10.0


class NotNoticed(Exception):
    """As far as its node knows, the worker's container has not started."""


def is_noticed(pod: Object) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", ())
    return any(each["name"] == "worker" and "waiting" not in each["state"] for each in containers)


async def read_log(client: Client, namespace: str, pod: str, since: str | None = None) -> bytes:
    """The last whole lines, each with its time in front. Empty if the pod cannot be asked. Raises `NotNoticed`."""
    query = {"container": "worker", "timestamps": "true", "tailLines": str(MAX_LINES), "limitBytes": str(_MAX_BYTES)}
    try:
        async with asyncio.timeout(_PATIENCE):
            path = path_of(kinds.POD, namespace, pod) + "/log"
            log = await client.read("GET", path, query=query | ({"sinceTime": since} if since else {}))
    except (ApiError, TimeoutError) as error:
        if "waiting to start" in str(error):
            raise NotNoticed from None
        return b""
    # The kubelet reports a container that is gone in a line of its own words, with status 200.
    return log[: log.rfind(b"\n") + 1] if log[:4].isdigit() else b""
