"""A DBOS workflow of one step, behind aiohttp. It keeps no state, so its caller sends the count."""

import os

from aiohttp import web
from dbos import DBOS, SetWorkflowID


@DBOS.step()
async def increment(count: int) -> int:
    return count + 1


@DBOS.workflow()
async def add(count: int) -> int:
    return await increment(count)


async def serve(request: web.Request) -> web.Response:
    count = await request.json()
    with SetWorkflowID(request.headers["Idempotency-Key"]):
        return web.json_response(await add(count))


DBOS(config={"name": "bench", "system_database_url": os.environ["URL"], "enable_otlp": False, "log_level": "ERROR"})
DBOS.launch()
app = web.Application()
app.router.add_post("/add", serve)
web.run_app(app, port=8000, access_log=None)
