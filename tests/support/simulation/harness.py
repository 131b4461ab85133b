"""The parts of `e2e/harness` that need a program, a thread or a socket, as they are in the simulation."""

import json
from pathlib import Path

import yaml

from e2e import harness
from e2e.harness import callers
from e2e.harness.admission import REFUSAL
from e2e.harness.history import History
from tests.support.apiserver import StatusError

_VERBS = {"CREATE": ("create",), "UPDATE": ("update", "patch"), "DELETE": ("delete",)}


class Namespace(harness.Namespace):
    prelude = Path(__file__).with_name("prelude.py").read_text()

    @property
    def cluster(self):
        return self.api.cluster

    def record(self, kind):
        return _History(self.cluster.server.registry, kind, self.name)

    def kubectl(self, *arguments, stdin=""):
        raise AssertionError("kubectl cannot reach the simulation; a test that needs it belongs in e2e/")

    def apply(self, *texts):
        """Creates the objects of these manifests."""
        for obj in (obj for text in texts for obj in yaml.safe_load_all(text) if obj):
            self.create(obj.pop("kind"), obj["metadata"]["name"], **obj)

    def release(self, pod):
        self.cluster.kubelet.containers[pod.get()["metadata"]["uid"]].is_released = True


class _History(History):
    def __init__(self, registry, kind, namespace):
        self._registry, self._since, self._place = registry, registry.version, (kind, namespace)

    def changes(self):
        return [
            {"type": change.type, "object": change.object}
            for change in self._registry.changes[self._since :]
            if (change.object["kind"], change.object["metadata"].get("namespace")) == self._place
        ]


class Application(callers.Application):
    def __init__(self, ns, *roles):
        super().__init__(ns, ns.cluster.release.address("api"), *roles)

    def connect(self):
        return self.ns.cluster.connect(self._address)

    def post_at_once(self, path, bodies):
        """Sends every request before it reads any answer."""
        connections = [self._send("POST", path, json.dumps(body).encode(), {}) for body in bodies]
        responses = [connection.getresponse() for connection in connections]
        return [callers.Answer(each.status, each.headers, each.read().decode()) for each in responses]


class Refusal:
    """Answers as a ValidatingAdmissionPolicy that denies one kind of write in one namespace."""

    def __init__(self, ns, operation, resource):
        self._interceptors, self._count = ns.cluster.server.interceptors, 0
        self._refused = {(ns.name, verb, resource) for verb in _VERBS[operation]}

    def __call__(self, request):
        if (request.namespace, request.verb, request.target) in self._refused:
            self._count += 1
            raise StatusError(422, f"{request.resource} is forbidden: {REFUSAL}")

    def count(self):
        return self._count

    def lift(self):
        self._interceptors.remove(self)


def refuse(ns, operation, resource):
    ns.cluster.server.interceptors.append(refusal := Refusal(ns, operation, resource))
    return refusal
