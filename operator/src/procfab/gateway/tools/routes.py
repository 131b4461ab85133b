"""`/gateway/mcp` and `/gateway/capabilities`, on the worker port."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

from aiohttp import web

from procfab.gateway.tools import load_sdk
from procfab.gateway.tools.runner import Runner
from procfab.gateway.tools.servers import Servers
from procfab.kernel.calls import model_calls
from procfab.kernel.calls.model_calls import Grant
from procfab.kernel.engine.kernel import Kernel
from procfab.kernel.pods.identity import PodIdentity
from procfab.model.fields import Object


@dataclass(frozen=True)
class ToolRoutes:
    kernel: Kernel
    servers: Servers
    runner: Runner
    identify: Callable[[web.Request], PodIdentity]
    models: Callable[[Grant], Object]  # what the capabilities say of models

    def mount(self, app: web.Application) -> None:
        app.router.add_get("/gateway/capabilities", self._capabilities)
        app.router.add_route("*", "/gateway/mcp{slash:/?}", self._mcp)

    async def _mcp(self, request: web.Request) -> web.StreamResponse:
        pod_identity = self.identify(request)
        grant = await self.kernel.run(model_calls.grant, pod_identity)
        await load_sdk()
        from procfab.gateway.tools.endpoint import Endpoint

        return await Endpoint(self.servers, self.runner, pod_identity, grant).answer(request)

    async def _capabilities(self, request: web.Request) -> web.Response:
        pod_identity = self.identify(request)
        grant = await self.kernel.run(model_calls.grant, pod_identity)
        offer = await self.servers.offer(grant)
        rules = grant.spec.capabilities.kubernetes
        return web.json_response(
            {
                "tools": [
                    _describe(server, tool)
                    for server, tools in offer.tools.items()
                    for tool in sorted(tools, key=itemgetter("name"))  # a change of order would miss a prompt cache
                ],
                "toolInstructions": [{"server": server, "text": text} for server, text in offer.instructions.items()],
                "toolErrors": [{"server": server, "message": message} for server, message in offer.errors.items()],
                "kubernetes": [rule.model_dump(mode="json", by_alias=True, exclude_none=True) for rule in rules],
            }
            | self.models(grant)
            | await self.kernel.run(model_calls.callees, pod_identity)
        )


def _describe(server: str, tool: Object) -> Object:
    description = tool.get("description", "")
    return {"server": server, "name": tool["name"], "description": description, "inputSchema": tool["inputSchema"]}
