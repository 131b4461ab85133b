"""Stands for the scheduler and the kubelet: runs the real worker runtime, as a task, for each worker pod."""

import asyncio
import contextvars
import itertools
from datetime import UTC, datetime
from functools import cached_property

from procfab_worker.files import Copies
from procfab_worker.gateway.client import HttpGateway
from procfab_worker.host import Host
from procfab_worker.kube import InCluster
from procfab_worker.protocol import Fenced, TurnOver, http
from procfab_worker.protocol.link import HttpLink
from procfab_worker.protocol.storage import HttpStorage
from procfab_worker.runtime import Worker

API_SERVER = "192.0.2.2", 6443
WORKER_IMAGE = "simulated/worker"  # the only one that the node has
_START_SECONDS = 0.5
_STOP_SECONDS = 0.3  # a deleted pod's worker runs on for so long

_container = contextvars.ContextVar("container")


def current_container():
    """In a script: the container that it runs in."""
    return _container.get()


class Kubelet:
    def __init__(self, loop, server, folder):
        self.containers = {}  # by the UID of their pod
        self._loop, self._server, self._registry, self._folder = loop, server, server.registry, folder
        self._addresses = (f"10.0.{n // 250}.{n % 250 + 1}" for n in itertools.count())
        self._tasks = []
        self._deleted = {}
        server.registry.listeners.append(self._on_change)

    def new_address(self):
        return next(self._addresses)

    def raise_failures(self):
        for task in self._tasks:
            if task.done() and not task.cancelled():
                task.result()

    def _on_change(self, change):
        if (pod := change.object)["kind"] != "Pod":
            return
        uid = pod["metadata"]["uid"]
        if change.type == "ADDED":
            self._deleted[uid], address = asyncio.Event(), self.new_address()
            self._tasks.append(self._loop.start_on(address, self._run(pod, address, self._deleted[uid])))
        elif change.type == "DELETED" or "deletionTimestamp" in pod["metadata"]:
            self._deleted[uid].set()

    async def _run(self, pod, address, deleted):
        if current := self._current(pod):
            self._registry.store(current | {"spec": current["spec"] | {"nodeName": "node"}})
            self._report(pod, "Pending", {"waiting": {"reason": "ContainerCreating"}})
        await asyncio.sleep(_START_SECONDS)
        running, image = None, pod["spec"]["containers"][0]["image"]
        if image.partition(":")[0] != WORKER_IMAGE:
            self._report(pod, "Pending", {"waiting": {"reason": "ErrImagePull", "message": f'cannot pull "{image}"'}})
        elif not deleted.is_set():
            self._tasks.append(running := asyncio.create_task(self._run_container(pod, address)))
        await deleted.wait()
        await asyncio.sleep(_STOP_SECONDS)
        if running:
            running.cancel()
            await asyncio.wait([running])
        if current := self._current(pod):
            self._registry.delete(current, {"gracePeriodSeconds": 0})

    async def _run_container(self, pod, address):
        container = self.containers[pod["metadata"]["uid"]] = Container(pod, self._server, self._folder)
        self._report(pod, "Running", {"running": {"startedAt": self._registry.timestamp()}}, podIP=address)
        try:
            await container.run()
        except asyncio.CancelledError:
            self._report(pod, "Failed", {"terminated": {"exitCode": 143, "reason": "Error"}})
            raise
        finally:
            self._loop.cut_off(address)
        self._report(pod, "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}})

    def _current(self, pod):
        found = self._registry.find("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        return found if found and found["metadata"]["uid"] == pod["metadata"]["uid"] else None

    def _report(self, pod, phase, state, **more):
        if current := self._current(pod):
            status = {"phase": phase, "containerStatuses": [{"name": "worker", "state": state}], **more}
            self._registry.update(current, current | {"status": current["status"] | status}, status=True)


class Container:
    def __init__(self, pod, server, folder):
        (spec,) = pod["spec"]["containers"]
        self.name = pod["metadata"]["name"]
        self.is_released = False  # from `hold`
        self.url = next(each["value"] for each in spec["env"] if each["name"] == "PROCFAB_URL")
        self._server = server
        self._folder = folder / pod["metadata"]["uid"]
        self._folder.mkdir()
        self.token_file = self._folder / "identity"
        account = server.registry.get("ServiceAccount", pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"])
        (source,) = next(each["projected"]["sources"] for each in pod["spec"]["volumes"] if "projected" in each)
        self.token_file.write_text(server.auth.issue(account, [source["serviceAccountToken"]["audience"]], pod))
        (self._folder / "token").write_text(server.auth.issue(account, (), pod))

    def print(self, *words):
        time = datetime.fromtimestamp(asyncio.get_running_loop().wall_time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
        line = " ".join(map(str, (time, *words)))
        self._server.logs[self.name] = self._server.logs.get(self.name, b"") + f"{line}\n".encode()

    async def run(self):
        """Returns once the worker has been fenced, and has stayed for as long as it was asked to."""
        _container.set(self)
        link, gateway = HttpLink(self.url, self.token_file), HttpGateway(self.url, str(self.token_file))
        host, copies = _Host(link), Copies(HttpStorage(self.url, str(self.token_file)), str(self._folder))
        tasks = [
            asyncio.create_task(
                Worker(link, host=host, kube=_Kube(str(self._folder)), gateway=gateway, copies=copies).run()
            ),
            asyncio.create_task(host.beat()),
        ]
        try:
            await asyncio.gather(*tasks)
        except Fenced:
            await asyncio.sleep(host.stay)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            link.close()
            gateway.close()


class _Host(Host):
    """Sends from a task the heartbeats that a pod sends from a thread."""

    def __init__(self, link):
        super().__init__(link)
        self.stay = 0
        self._interval = asyncio.get_running_loop().create_future()

    def greeted(self, hello):
        super().greeted(hello)
        self._interval.set_result(hello["heartbeatSeconds"])

    def fenced(self, stay=0):
        self.stay = stay

    async def beat(self):
        while True:
            await asyncio.sleep(await asyncio.shield(self._interval))
            turn = self._turn
            try:
                await self._link.call("heartbeat", {} if turn is None else {"turn": turn})
            except Fenced as error:
                if not error.stay:
                    raise
            except TurnOver as error:
                if turn is not None and turn == self._turn:
                    raise Fenced(*error.args) from None


class _Kube(InCluster):
    @cached_property
    def _client(self):
        return http.Client(http.Address(*API_SERVER, None), keep_alive=False)
