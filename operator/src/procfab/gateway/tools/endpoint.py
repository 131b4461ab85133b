"""The gateway as an MCP server: stateless, and with just the tools that one pod is granted."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import mcp_types as types
from aiohttp import web
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.types import Message

from procfab import bodies
from procfab.fairness.pacing import paced
from procfab.gateway.tools import names, results, schemas
from procfab.gateway.tools.runner import Runner
from procfab.gateway.tools.servers import Offer, Servers
from procfab.kernel.calls.model_calls import Grant
from procfab.kernel.calls.tool_calls import Failure
from procfab.kernel.pods.identity import Fenced, PodIdentity
from procfab.model import protocol
from procfab.model.fields import Object, explain
from procfab.model.reasons import Cause
from procfab.model.scanning import SMALL, check_breadth
from procfab.model.values import BadValue, dump
from procfab.store.connection import StoreError

_INSTRUCTIONS_WITHIN = 3.0  # clients give a handshake only a few seconds
_MAX_HANDSHAKE_BYTES = 2**16


@dataclass(frozen=True)
class Endpoint:
    servers: Servers
    runner: Runner
    pod_identity: PodIdentity
    grant: Grant

    async def answer(self, request: web.Request) -> web.Response:
        if len(body := await bodies.read(request)) > SMALL:
            await paced(check_breadth(body))
        server: Server[Any] = Server(
            "procfab",
            instructions=await self._instructions() if _is_handshake(body) else None,
            on_list_tools=self._list,
            on_call_tool=self._call,
            get_tool_input_schema=lambda _: None,
        )
        manager = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, max_request_body_size=len(body) + 1
        )
        async with manager.run():
            return await _through_asgi(manager, request, body)

    async def _instructions(self) -> str | None:
        offer = await self.servers.offer(self.grant, within=_INSTRUCTIONS_WITHIN)
        parts = (f'About the tools of "{server}":\n{text}' for server, text in offer.instructions.items())
        return "\n\n".join(parts) or None

    async def _list(self, _: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        """With no `outputSchema`, since a client would reject a result that was cut."""
        tools = [
            tool | {"name": name, "inputSchema": schemas.for_providers(tool["inputSchema"])}
            for name, (_, tool) in _by_name(await self.servers.offer(self.grant)).items()
        ]
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools])

    async def _call(self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await self._outcome(params.name, params.arguments or {})
        value = result.get("structuredContent", {})
        if not isinstance(value, dict) and ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:  # those take any JSON
            blocks = result["content"] or [{"type": "text", "text": dump(value)}]
            result = result | {"content": blocks, "structuredContent": {"result": value}}
        return types.CallToolResult.model_validate(result)

    async def _resolve(self, name: str, arguments: Object) -> protocol.Tool | Failure:
        """The call as its server knows it. Only a call that may use an alias or a wrapper waits for the tool list."""
        server, _, tool = name.partition(names.SEPARATOR)
        if names.may_be_alias(name) or [key.rstrip("_") for key in arguments] == [schemas.WRAPPER]:
            granted = (entry.server for entry in self.grant.spec.capabilities.tools)
            offer = await self.servers.offer(self.grant, [each for each in granted if names.may_belong_to(name, each)])
            if found := _by_name(offer).get(name):
                server, tool, wrapper = found[0], found[1]["name"], schemas.wrapper_of(found[1]["inputSchema"])
                if wrapper and list(arguments) == [wrapper]:
                    arguments = arguments[wrapper]
            elif offer.errors and names.may_be_alias(name):
                return Failure("ToolError", "; ".join(offer.errors.values()))
        return protocol.Tool(server=server, tool=tool, arguments=arguments)

    async def _outcome(self, name: str, arguments: Object) -> Object:
        """A refusal is a result too: frameworks show it to their model, where a protocol error would crash them."""
        try:
            call = await self._resolve(name, arguments)
            outcome = call if isinstance(call, Failure) else await self.runner.call(self.pod_identity, call)
        except ValidationError as error:
            return results.refusal(f"Invalid: {explain(error, '')}")
        except BadValue as error:
            return results.refusal(f"Invalid: {error}")
        except (Fenced, StoreError) as error:
            return results.refusal(f"ToolError: {error}")
        if isinstance(outcome, Cause):
            return results.refusal(f"{outcome.reason}: {outcome.message}")
        return results.refusal(f"{outcome.type}: {outcome.message}") if isinstance(outcome, Failure) else outcome


def _by_name(offer: Offer) -> dict[str, tuple[str, Object]]:
    """Each tool with its server."""
    tools = {(server, tool["name"]): tool for server, listed in offer.tools.items() for tool in listed}
    return {name: (key[0], tools[key]) for key, name in names.assign(tools).items()}


def _is_handshake(body: bytes) -> bool:
    with suppress(ValueError, RecursionError, AttributeError):
        return len(body) < _MAX_HANDSHAKE_BYTES and json.loads(body).get("method") in ("initialize", "server/discover")
    return False


async def _through_asgi(manager: StreamableHTTPSessionManager, request: web.Request, body: bytes) -> web.Response:
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "query_string": b"", "headers": headers}
    await manager.handle_request(scope, incoming.get, send)
    start, *parts = sent
    return web.Response(
        status=start["status"],
        headers={name.decode(): value.decode() for name, value in start["headers"]},
        body=b"".join(part.get("body", b"") for part in parts),
    )
