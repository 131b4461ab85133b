"""Egress rules, as a NetworkPolicy writes them, and the names of hosts."""

import re
from ipaddress import IPv6Network, ip_network
from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from procfab.model.fields import Model

LAST_PORT = 65535

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}")
_LABEL_VALUE = re.compile(rf"({_WORD})?")
_PORT_NAME = re.compile(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_IPV4_IN_IPV6 = IPv6Network("::ffff:0:0/96")

_LABEL_END = "([-a-z0-9]{0,61}[a-z0-9])?"
_PORT = "[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]"
# The last label starts with a letter, so no way of writing an address passes for a name.
HOST_NAME = rf"([a-z0-9]{_LABEL_END}\.)*[a-z]{_LABEL_END}"

Host = Annotated[str, Field(pattern=rf"^(\*\.)?{HOST_NAME}(:({_PORT}))?$", max_length=259)]
Cidr = Annotated[str, Field(max_length=49)]
LabelValue = Annotated[str, Field(max_length=63)]
NumberOrName = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True})]


class IpBlock(Model):
    cidr: Cidr
    """A range of addresses, such as `203.0.113.0/24`."""
    excepted: list[Cidr] = Field([], alias="except", max_length=16)
    """Smaller ranges within it that stay closed."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for cidr in (self.cidr, *self.excepted):
            network = ip_network(cidr)
            if not re.fullmatch(r"[0-9a-fA-F:.]+/(0|[1-9][0-9]*)", cidr):
                raise ValueError(f"write {cidr!r} as {network.network_address}/{network.prefixlen}")
            # Some network plugins read these as IPv4, which would get them past a ceiling that opens only IPv6.
            if isinstance(network, IPv6Network) and network.subnet_of(_IPV4_IN_IPV6):
                raise ValueError(f"{cidr} is an IPv4 range in disguise; write it as IPv4")
        whole = ip_network(self.cidr)
        for hole in map(ip_network, self.excepted):
            if hole.network_address not in whole or hole.prefixlen <= whole.prefixlen:
                raise ValueError(f"the exception {hole} must be a smaller range within {whole}")
        return self


class Requirement(Model):
    key: str = Field(max_length=317)
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is compared."""
    values: list[LabelValue] = Field([], max_length=32)
    """For `In` and `NotIn`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values, and Exists and DoesNotExist take none")
        _check_label(self.key, *self.values)
        return self


class Selector(Model):
    match_labels: dict[str, LabelValue] = Field({}, max_length=16)
    """Labels that must all be there."""
    match_expressions: list[Requirement] = Field([], max_length=16)
    """Conditions that must all hold."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, value in self.match_labels.items():
            _check_label(key, value)
        return self


class Peer(Model):
    ip_block: IpBlock | None = None
    """Addresses. It excludes the selectors."""
    namespace_selector: Selector | None = None
    """Pods in these namespaces; `{}` is all. Default: this namespace."""
    pod_selector: Selector | None = None
    """Pods with these labels. Default: all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.ip_block) == bool(self.namespace_selector or self.pod_selector):
            raise ValueError("set either ipBlock, or one or both of namespaceSelector and podSelector")
        return self


class Port(Model):
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    """The protocol."""
    port: NumberOrName | None = None
    """A number, or the name of a container's port. Default: all."""
    end_port: int | None = Field(None, ge=1, le=LAST_PORT)
    """The last port of a range that starts at `port`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.port, str) and not _PORT_NAME.fullmatch(self.port):
            raise ValueError("port is not the name of a port; write a number without quotes")
        if isinstance(self.port, int) and not 1 <= self.port <= LAST_PORT:
            raise ValueError(f"port must be from 1 to {LAST_PORT}")
        if self.end_port is not None and not (isinstance(self.port, int) and self.port <= self.end_port):
            raise ValueError("endPort needs a numeric port that is not above it")
        return self


class EgressRule(Model):
    to: list[Peer] = Field([], max_length=16)
    """The destinations. Default: all."""
    ports: list[Port] = Field([], max_length=16)
    """The ports at those destinations. Default: all."""


def _check_label(key: str, *values: str) -> None:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(f"{key[:80]!r} is not the key of a label")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            raise ValueError(f"{value!r} is not the value of a label")
