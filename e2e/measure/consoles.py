"""What open consoles cost the operator while a wide run is live, and how soon a browser shows that run."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from e2e.harness import eventually
from e2e.harness.browser import console
from e2e.harness.callers import Application
from e2e.harness.resources import FINAL
from e2e.measure import fanout
from e2e.measure.bench import CPU, LONG, Bench
from e2e.measure.figures import Figure, Target, figure

_CONSOLES = 50
_OPEN = """async ([address, width]) => {
    const began = performance.now()
    location.hash = address
    do await new Promise(requestAnimationFrame)
    while (!document.querySelector(`[aria-setsize="${width}"]`))
    await new Promise(requestAnimationFrame)
    return performance.now() - began
}"""
_SCROLL = """async () => {
    const [tree, times] = [document.querySelector("[role=tree]"), []]
    for (let top = 0; top < tree.scrollHeight; top += 200) {
        tree.scrollTop = top
        times.push(await new Promise(requestAnimationFrame))
    }
    return times.slice(1).map((time, index) => time - times[index])
}"""


def watching(bench: Bench) -> list[Figure]:
    width = 2000 if bench.is_full else 200
    fanout.declare(bench.ns, "Siblings")
    with bench.release.forwarded("api") as address:
        viewer = Application(bench.ns, address, "viewer")
        runs = [_run(bench, viewer, width, count) for count in (0, _CONSOLES, 0)]  # in case the speed drifts
        (_, before, _), (name, watched, seconds), (_, after, _) = runs
        times = [_time_to_ready(viewer, name, width + 1) for _ in range(bench.runs)]
    paints, frames = _in_a_browser(bench, name, width)
    added, run = 100 * (watched - (before + after) / 2) / seconds, f"a run of {width:,} children"
    return [
        figure(f"Operator's CPU for {run}, in {_CONSOLES} consoles", "s", [watched], "in none", [before, after]),
        figure("What those consoles add", "% of a core", [added], target=Target(10, "value")),
        figure(f"The timeline of {run}, until `ready`", "ms", times, target=Target(500, "value")),
        figure("The same, until Chromium has painted it", "ms", paints, target=Target(1000, "value")),
        figure("A frame while that run is scrolled", "ms", frames, target=Target(20, "value")),
    ]


def _run(bench: Bench, viewer: Application, width: int, consoles: int) -> tuple[str, float, float]:
    """Its name, the operator's CPU time for it, and its duration."""
    bench.await_quiet()
    name, counted, began = f"parent-{secrets.token_hex(4)}", Counter[str](), time.monotonic()
    with bench.counting(counted):
        parent = bench.ns.process(name, "parent", width)
        with _following(viewer, name, consoles):
            eventually(lambda: parent.status.get("phase") in FINAL, f"{name} to end", patience=LONG)
            seconds = time.monotonic() - began
    assert parent.status["children"]["succeeded"] == width, f"the fan-out ended with {parent.status}"
    return name, counted[CPU], seconds


@contextmanager
def _following(viewer: Application, name: str, consoles: int) -> Iterator[None]:
    """Each stream must bring news of the run's end. It is not parsed, since the operator shares these cores."""
    paths, is_over = ["events", f"processes/{name}/timeline"] * consoles, threading.Event()
    start = f'{{"name":"{name}",'.encode()

    def follow(path: str) -> None:
        while not is_over.is_set():
            with closing(viewer.connect()) as connection:
                url, headers = f"/v1/namespaces/{viewer.ns.name}/{path}", {"Authorization": f"Bearer {viewer.token}"}
                connection.request("GET", url, headers=headers)
                response = connection.getresponse()
                assert response.status == 200, response.read()
                if any(b'"phase":"Succeeded"' in line.partition(start)[2].partition(b"}")[0] for line in response):
                    return
        raise AssertionError(f"{path} did not show the end of the run")

    with ThreadPoolExecutor(len(paths) or 1) as pool:
        streams = [pool.submit(follow, path) for path in paths]
        try:
            yield
            for stream in streams:
                stream.result(60)
        finally:
            is_over.set()


def _time_to_ready(viewer: Application, name: str, rows: int) -> float:
    """In milliseconds, for the only subscriber, so that all of it is read from the store."""
    time.sleep(1)
    began, seen = time.monotonic(), 0
    with closing(viewer.events(f"processes/{name}/timeline")) as events:
        while (event := next(events))["event"] != "ready":
            seen += len(event["data"]["items"])
        elapsed = time.monotonic() - began
    assert seen == rows, f"the timeline has {seen} rows of {rows}"
    return elapsed * 1000


def _in_a_browser(bench: Bench, name: str, width: int) -> tuple[list[float], list[float]]:
    """Milliseconds from the list of runs to the painted tree, and for each frame of a scroll from top to bottom."""
    with console(bench.ns) as ui:
        paints = []
        for _ in range(bench.runs):
            ui.goto(f"/{bench.ns.name}/runs")
            ui.page.get_by_role("link", name=name).wait_for()
            time.sleep(1)
            paints.append(ui.page.evaluate(_OPEN, [f"/{bench.ns.name}/runs/{name}", width]))
        return paints, ui.page.evaluate(_SCROLL)
