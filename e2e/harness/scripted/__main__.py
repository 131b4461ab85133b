import asyncio

from e2e.harness.scripted import PORT, ScriptedProvider


async def main() -> None:
    async with ScriptedProvider().serving("0.0.0.0", PORT):
        await asyncio.Event().wait()


asyncio.run(main())
