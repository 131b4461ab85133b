"""The AgentProcesses and AgentMessages that Kubernetes would hold for a world, with their statuses up to date."""

import json

from procfab.kernel.query import statuses
from procfab.kube import manifests
from procfab.model.records import Process, Request
from procfab.rules import conditions
from procfab.store.filters import SET


async def objects_of(world):
    def read(work):
        processes = [_process(work, each) for each in work.tx.find(Process, deleted=False, uid=SET, order="position")]
        messages = [_message(work, each) for each in work.tx.find(Request, message=SET, order="position")]
        return [*processes, *messages]

    objects = await world.kernel.run(read)
    for obj in objects:
        obj["status"]["store"] = world.kernel.store_id
    return objects


def _process(work, process):
    parent = work.tx.get(Process, process.parent)
    spec = process.spec.model_dump(mode="json", exclude_defaults=True)
    obj = manifests.child(process, parent, None) if parent else {"metadata": {}, "spec": spec}
    obj["metadata"] |= {"namespace": process.namespace, "name": process.name, "uid": process.uid}
    status = _status(work, statuses.of_process(work, process).status, process.phase, process.cause)
    return {"kind": "AgentProcess", **obj, "status": status | {"revision": process.revision}}


def _message(work, request):
    namespace, name = request.message.split("/")
    view = statuses.of_request(work, request)
    return {
        "kind": "AgentMessage",
        "metadata": {"namespace": namespace, "name": name, "uid": request.id},
        "spec": {"process": work.process(request.process).name, "input": json.loads(work.read(request.id, "input"))},
        "status": _status(work, view.status, view.phase, view.cause) | {"observedGeneration": 1},
    }


def _status(work, status, phase, cause):
    return conditions.with_conditions(status.wire(), conditions.of_run(phase, cause), cause, {}, work.now)
