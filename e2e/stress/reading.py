"""Workloads like those of `workloads.py`, in which the tenant reads much through the HTTP API."""

from collections.abc import Iterator

from e2e.harness import Namespace, eventually
from e2e.stress.client import PATIENCE, Client
from e2e.stress.workloads import MIB, ROOMY, Scaled, ended, result


def logs(ns: Namespace, scaled: Scaled) -> Iterator[None]:
    script = """
        async def on_input(ctx, input):
            if input == "talk":
                print(*["😀" + "x" * 790] * 10_000, sep="\\n", flush=True)
            return "said"
    """
    contract, client = ns.contract("talker", script), Client(ns)
    talkers = [contract.resident(name=f"talker-{n}") for n in range(scaled(10))]
    assert {talker.ask("talk") for talker in talkers} == {"said"}
    client.read(6, *(f"processes/{talker.name}/logs" for talker in talkers))
    yield
    client.is_served(6 * len(talkers))
    for talker in talkers:
        talker.edit(terminate=True)
    eventually(lambda: not any(talker.pods() for talker in talkers), "their logs to be kept", patience=PATIENCE)


def open_waits(ns: Namespace, scaled: Scaled) -> Iterator[None]:
    process, client = ns.contract("echo").run("awaited", suspend=True), Client(ns)
    process.reaches(reason="Suspended")
    client.read(count := scaled(2000), f"processes/{process.name}?wait=300")
    yield
    process.edit(suspend=False)
    assert result(process) == "awaited"
    client.is_served(count)


def questions(ns: Namespace, scaled: Scaled) -> Iterator[None]:
    script = """
        import asyncio

        async def on_input(ctx, input):
            await asyncio.gather(*(ctx.escalate(f"{n:02}" + "?" * 99_998) for n in range(100)))
    """
    contract, client = ns.contract("asker", script, constraints=ROOMY), Client(ns)
    askers = [contract.run() for _ in range(scaled(10))]
    for asker in askers:
        asker.sleeps()
    client.read(5, "decisions?limit=1000")
    yield
    client.is_served(5)


def large_outputs(ns: Namespace, scaled: Scaled) -> Iterator[None]:
    script = f"""
        async def on_input(ctx, input):
            ctx.emit("😀" + "x" * {8 * MIB - 1})
            return "x" * {8 * MIB - 2}
    """
    contract, client = ns.contract("writer", script, constraints=ROOMY), Client(ns)
    writers = [contract.run() for _ in range(scaled(10))]
    assert {ended(writer)["phase"] for writer in writers} == {"Succeeded"}
    lists = [f"processes/{writer.name}/requests" for writer in writers]
    requests = [f"{path}/{client.get(path)['items'][0]['id']}" for path in lists]
    client.read(3, *requests, *(f"{request}/events" for request in requests))
    yield
    client.is_served(6 * len(writers))
