"""Sends messages to residents and to their peers, and checks every answer. Its order comes on standard input."""

import asyncio
import json
import random
import sys
import time
import uuid

import aiohttp


async def post(session: aiohttp.ClientSession, path: str, body: object) -> object:
    headers = {"Idempotency-Key": uuid.uuid4().hex}  # as each of Temporal's updates has an id
    async with session.post(path, json=body, headers=headers) as response:
        assert response.ok, await response.text()
        return await response.json()


class Fabric:
    async def open(self, settings: dict, names: list[str]) -> None:
        self._session = aiohttp.ClientSession(settings["url"], headers={"Authorization": f"Bearer {settings['token']}"})

    async def add(self, name: str) -> int:
        answer = await post(self._session, f"processes/{name}/messages?wait=60", 1)
        assert answer.get("phase") == "Succeeded", answer
        return answer["result"]


class Temporal:
    async def open(self, settings: dict, names: list[str]) -> None:
        from temporalio.client import Client

        client = await Client.connect(settings["temporal"])
        self._workflows = {
            name: await client.start_workflow("Counter", id=uuid.uuid4().hex, task_queue="bench") for name in names
        }

    async def add(self, name: str) -> int:
        return await self._workflows[name].execute_update("add", 1)


class Restate:
    async def open(self, settings: dict, names: list[str]) -> None:
        self._session = aiohttp.ClientSession(f"http://{settings['restate']}:8080")

    async def add(self, name: str) -> int:
        return await post(self._session, f"/Counter/{name}/add", 1)


class Dbos:
    async def open(self, settings: dict, names: list[str]) -> None:
        self._session = aiohttp.ClientSession(f"http://{settings['dbos']}:8000")
        self._counts = dict.fromkeys(names, 0)

    async def add(self, name: str) -> int:
        self._counts[name] = await post(self._session, "/add", self._counts[name])
        return self._counts[name]


class Side:
    def __init__(self, system: Fabric | Temporal | Restate | Dbos) -> None:
        self._system = system
        self._counts: dict[str, int] = {}

    @classmethod
    async def open(cls, kind: str, settings: dict, names: list[str]) -> "Side":
        system = {"fabric": Fabric, "temporal": Temporal, "restate": Restate, "dbos": Dbos}[kind]()
        await system.open(settings, names)
        side = cls(system)
        for _ in range(5):
            await asyncio.gather(*map(side.time, names))
        return side

    async def time(self, name: str) -> float:
        began = time.perf_counter()
        count = await self._system.add(name)
        elapsed = time.perf_counter() - began
        assert count == self._counts.get(name, count - 1) + 1, f"{name} lost or repeated a message"
        self._counts[name] = count
        return elapsed * 1000


async def latency(settings: dict, name: str, count: int) -> dict[str, list[float]]:
    sides = {kind: await Side.open(kind, settings, [name]) for kind in ("fabric", "temporal")}
    times: dict[str, list[float]] = {kind: [] for kind in sides}
    for _ in range(count):
        for kind in random.sample(list(sides), 2):
            await asyncio.sleep(random.uniform(0.005, 0.03))
            times[kind].append(await sides[kind].time(name))
    return times


async def rate(settings: dict, kind: str, names: list[str], each: int) -> float:
    side = await Side.open(kind, settings, names)

    async def converse(name: str) -> None:
        for _ in range(each):
            await side.time(name)

    began = time.perf_counter()
    await asyncio.gather(*map(converse, names))
    return each * len(names) / (time.perf_counter() - began)


async def rate_over(settings: dict, names: list[str], seconds: float) -> float:
    """For a fixed time, so that all are busy to the end, however unevenly they are served."""
    side, answered = await Side.open("fabric", settings, names), 0

    async def converse(name: str) -> None:
        nonlocal answered
        while time.perf_counter() < end:
            await side.time(name)
            answered += time.perf_counter() < end

    end = time.perf_counter() + seconds
    await asyncio.gather(*map(converse, names))
    return answered / seconds


async def held(settings: dict, name: str, metrics: str, seconds: float) -> float:
    """The longest that reading one process takes, while scrapes and lists follow each other without a pause."""
    headers, end = {"Authorization": f"Bearer {settings['token']}"}, time.perf_counter() + seconds

    async def repeat(session: aiohttp.ClientSession, url: str, pause: float = 0) -> float:
        times = []
        while (began := time.perf_counter()) < end:
            async with session.get(url, raise_for_status=True) as response:
                await response.read()
            times.append(time.perf_counter() - began)
            await asyncio.sleep(pause)
        return max(times) * 1000

    async with aiohttp.ClientSession(headers=headers) as session:
        one, all = f"{settings['url']}processes/{name}", f"{settings['url']}processes?limit=1000"
        await asyncio.gather(*(session.get(url) for url in (one, one, one, f"{all}&phase=Failed")))
        others = (repeat(session, url) for url in (metrics, all, f"{all}&phase=Failed"))
        return (await asyncio.gather(repeat(session, one, 0.01), *others))[0]


async def call(settings: dict, method: str, url: str, body: object = None) -> object:
    async with aiohttp.request(method, url, json=body, raise_for_status=True) as response:
        return await response.json()


async def history(settings: dict, young: str, old: str, ages: list[int], count: int) -> list[list[float]]:
    """Ages both, then times them in turns, so that the machine's moods fall on both alike."""
    side = await Side.open("fabric", settings, [young, old])
    for name, age in zip((young, old), ages, strict=True):
        for _ in range(age - count // 2):
            await side.time(name)
    times: dict[str, list[float]] = {young: [], old: []}
    for _ in range(count):
        for name in random.sample(list(times), 2):
            await asyncio.sleep(random.uniform(0.005, 0.03))
            times[name].append(await side.time(name))
    return list(times.values())


order = json.load(sys.stdin)
job = {each.__name__: each for each in (latency, rate, rate_over, held, call, history)}[order["job"]]
print(json.dumps(asyncio.run(job(order["settings"], **order["arguments"]))))
