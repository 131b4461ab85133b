"""What the egress proxy and the operator tell each other about a pod."""

from typing import Literal

from pydantic import ConfigDict, Field

from procfab.model.fields import Model

GRANT_PATH = "/worker/v1/hosts"
CONNECTIONS_PATH = f"{GRANT_PATH}/connections"
MAX_DESTINATION = 260
MAX_DETAIL = 500

Outcome = Literal["connected", "refused", "failed"]


class Grant(Model):
    """What a pod may reach now."""

    model_config = ConfigDict(extra="ignore")  # the two are upgraded side by side

    namespace: str
    contract: str
    process: str
    pod: str
    reuses: int
    hosts: list[str]
    ranges: list[str]


class Connection(Model):
    """What came of one attempt to connect."""

    destination: str = Field(min_length=1, max_length=MAX_DESTINATION)
    outcome: Outcome
    detail: str = Field(max_length=MAX_DETAIL)  # the address, or why there is no connection
