"""`procfab lint`: the API server's checks, then the operator's, then those between objects that are given together."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from procfab.cli import documents, inputs, nulls, structure
from procfab.cli.documents import Document, Place, Unreadable
from procfab.cli.errors import Error
from procfab.generate import crds
from procfab.model.catalogue import Listing, ToolServerSpec
from procfab.model.contract import Capabilities, ContractSpec
from procfab.model.fields import Json, Model, Object, ObjectName, explain
from procfab.model.kinds import Kind
from procfab.model.names import API_VERSION, GROUP
from procfab.model.process import MessageSpec, ProcessSpec, ProcessType
from procfab.model.settings import Ceiling
from procfab.model.values import BadValue, encode
from procfab.rules import context, contracts, evaluation, grants, schedule, success
from procfab.rules.ceiling import exceeds
from procfab.rules.validations import Validation

_RESOURCES = {resource.kind.name: resource for resource in crds.RESOURCES}
_SUFFIXES = (".yaml", ".yml", ".json")
_ELSEWHERE = ContractSpec(task="Stands for a contract that is not among the files.")
_NAME = TypeAdapter(ObjectName).json_schema()
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_SERVER_SET = "uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds selfLink"
_METADATA = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": _NAME, "namespace": _NAME, "labels": _STRINGS, "annotations": _STRINGS}
    | {name: {} for name in f"generateName finalizers ownerReferences managedFields {_SERVER_SET}".split()},
}


@dataclass(frozen=True, order=True)
class Fault:
    file: str
    line: int
    message: str


class Report(NamedTuple):
    objects: int  # how many were checked
    faults: list[Fault]
    warnings: list[Fault]  # what can be applied, but is unlikely to be meant


@dataclass
class _Manifest:
    file: str
    document: Document
    place: Place  # within its document, if that is a List
    value: Object
    spec: Model | None = None  # once it has passed the API server's checks

    def metadata(self, field: str, default: str = "") -> str:
        metadata = self.value.get("metadata")
        return str((isinstance(metadata, dict) and metadata.get(field)) or default)

    def fault(self, place: Place, message: str) -> Fault:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        subject = f'{self.value.get("kind", "object")} "{self.metadata("name", self.metadata("generateName"))}"'
        line = self.document.line_of((*self.place, *place))
        return Fault(self.file, line, ": ".join(filter(None, (subject, path, message))))


def check(paths: Iterable[str], namespace: str, values: str | None) -> Report:
    """`namespace` is for the objects that name none."""
    ceiling = _ceiling(values) if values else None
    faults: list[Fault] = []
    warnings: list[Fault] = []
    manifests: list[_Manifest] = []
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        label = "stdin" if file == "-" else file
        try:
            manifests += [found for document in _read(file) for found in _manifests(label, document)]
        except Unreadable as error:
            faults.append(Fault(label, error.line, str(error)))
    if not (manifests or faults):
        raise Error(f"found no object of {API_VERSION} to check; are these the right files?")
    for manifest in manifests:
        faults += [manifest.fault(*fault) for fault in _admit(manifest)]
        warnings += [manifest.fault(*found) for found in nulls.warnings(manifest.value)]
    catalogue = {(m.value["kind"], m.metadata("name")): m.spec for m in manifests if isinstance(m.spec, Listing)}
    for space in {manifest.metadata("namespace", namespace) for manifest in manifests}:
        together = [manifest for manifest in manifests if manifest.metadata("namespace", namespace) == space]
        rules = _Rules(space, together, catalogue, ceiling)
        faults += [manifest.fault(*fault) for manifest in together for fault in rules.faults(manifest)]
    warnings += _unmatched_grants(manifests)
    warnings += _repositories_out_of_reach(manifests)
    return Report(len(manifests), sorted(faults), sorted(warnings))


def _unmatched_grants(manifests: list[_Manifest]) -> Iterator[Fault]:
    """A ToolServer's tools are known when it is given with its status, as `kubectl get -o yaml` prints it."""
    tools = {
        manifest.metadata("name"): names
        for manifest in manifests
        if isinstance(manifest.spec, ToolServerSpec)
        and (names := grants.all_tools(manifest.value.get("status"))) is not None
    }
    for manifest in manifests:
        if isinstance(manifest.spec, ContractSpec):
            for place, message in grants.unmatched(manifest.spec, tools.get):
                yield manifest.fault(("spec", "capabilities", "tools", *place), message)


def _repositories_out_of_reach(manifests: list[_Manifest]) -> Iterator[Fault]:
    """No fault, since an installation without NetworkPolicies lets a worker reach anything."""
    for manifest in manifests:
        if isinstance(manifest.spec, ContractSpec):
            for number, message in context.out_of_reach(manifest.spec):
                yield manifest.fault(("spec", "context", "repositories", number), message)


def _files(path: str) -> list[str]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    found = (file for file in Path(path).rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    return sorted(str(file) for file in found if not any(part[0] == "." for part in file.relative_to(path).parts))


def _read(file: str) -> list[Document]:
    text = documents.decode(inputs.read(file))
    try:
        return documents.read_yaml(text, documents.like_kubectl)
    except Unreadable:
        if not file.lower().endswith(".json"):
            raise
        return [Document(documents.read_json(text))]  # YAML lacks a few of JSON's escapes


def _manifests(file: str, document: Document) -> Iterator[_Manifest]:
    """Objects of other APIs are none of its business."""
    value = document.value
    found: list[tuple[Place, Json]] = [((), value)]
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        found = [(("items", n), item) for n, item in enumerate(value["items"])]
    for place, each in found:
        if isinstance(each, dict):
            version = str(each.get("apiVersion", ""))
            is_misplaced = str(each.get("kind")) in _RESOURCES and "." not in version
            if is_misplaced or version.lower().startswith(GROUP.partition(".")[0]):
                yield _Manifest(file, document, place, each)


def _admit(manifest: _Manifest) -> Iterator[structure.Fault]:
    value, depth = dict(manifest.value), len(manifest.place)
    surprises = manifest.document.surprises.items()
    yield from ((place[depth:], message) for place, message in surprises if place[:depth] == manifest.place)
    resource = _RESOURCES.get(str(value.get("kind")))
    if value.get("apiVersion") != API_VERSION:
        yield ("apiVersion",), f"it must be {API_VERSION}"
    if resource is None:
        yield ("kind",), f"it must be one of {', '.join(_RESOURCES)}"
        return
    if prefix := manifest.metadata("generateName"):
        value["metadata"] = {"name": f"{prefix[:58]}xxxxx"} | value["metadata"]
    schema = _schema(resource.kind.name)
    value = structure.defaulted(value, schema)
    if found := list(structure.faults(value, schema)):
        yield from found
        return
    try:
        manifest.spec = resource.spec.model_validate(value["spec"])
    except ValidationError as error:
        yield from ((("spec", *each["loc"]), each["msg"].removeprefix("Value error, ")) for each in error.errors())


@cache
def _schema(kind: str) -> Object:
    schema: Object = crds.crd(_RESOURCES[kind])["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"] |= {"metadata": _METADATA, "status": {}}  # the server ignores a status
    return schema | {"required": ["metadata", "spec"]}


def _ceiling(file: str) -> Ceiling:
    try:
        found = [each.value.get("ceiling") for each in _read(file) if isinstance(each.value, dict)]
        if not (found and isinstance(found[0], dict) and "kubernetes" in found[0]):
            raise Error(f"{file} has no ceiling.kubernetes; write it with `helm get values --all -o yaml`")
        return Ceiling.model_validate({key: value for key, value in found[0].items() if value is not None})
    except Unreadable as error:
        raise Error(f"{file}:{error.line}: {error}") from None
    except ValidationError as error:
        raise Error(f"{file}: {explain(error, 'ceiling')}") from None


class _Rules:
    """The operator's rules for one namespace. What is named but not given may exist in the cluster, and is no fault."""

    def __init__(
        self,
        namespace: str,
        manifests: list[_Manifest],
        catalogue: dict[tuple[str, str], Listing],
        ceiling: Ceiling | None,
    ) -> None:
        self._namespace = namespace
        self._catalogue = catalogue
        self._ceiling = ceiling
        self._contracts = {m.metadata("name"): m.spec for m in manifests if isinstance(m.spec, ContractSpec)}
        self._processes = {m.metadata("name"): m.spec for m in manifests if isinstance(m.spec, ProcessSpec)}

    def faults(self, manifest: _Manifest) -> Iterator[structure.Fault]:
        match manifest.spec:
            case ContractSpec() as contract:
                yield from self._of_contract(manifest.metadata("name"), contract)
            case ProcessSpec() as process:
                yield from self._of_process(process)
            case MessageSpec() as message if target := self._processes.get(message.process):
                if target.type is ProcessType.EPHEMERAL:
                    yield ("spec", "process"), "it is Ephemeral and takes no messages; give it type: Scoped"
                yield from self._of_input(target.contract, message.input, ("spec", "input"))

    def _of_contract(self, name: str, spec: ContractSpec) -> Iterator[structure.Fault]:
        for path, message in contracts.faults(spec, evaluation.findings(contracts.validation(spec))):
            yield tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", path)), message
        if cycle := contracts.bad_reference(name, spec, lambda other: self._contracts.get(other, _ELSEWHERE)):
            yield ("spec",), cycle.message
        if closed := grants.bad_listing(name, self._namespace, spec, self._listing):
            yield ("spec", "capabilities"), closed.message
        for field in ("kubernetes", "egress", "hosts"):
            asked = Capabilities.model_validate({field: getattr(spec.capabilities, field)})
            if self._ceiling and (excess := exceeds(name, self._namespace, asked, self._ceiling)):
                yield ("spec", "capabilities", field), excess.message

    def _listing(self, kind: Kind, name: str) -> Listing:
        return self._catalogue.get((kind.name, name), Listing())

    def _of_process(self, spec: ProcessSpec) -> Iterator[structure.Fault]:
        contract = self._contracts.get(spec.contract)
        if contract and spec.model and spec.model not in contract.capabilities.models:
            yield ("spec", "model"), f'it is not in capabilities.models of contract "{spec.contract}"'
        if spec.type is ProcessType.EPHEMERAL or "input" in spec.model_fields_set:
            yield from self._of_input(spec.contract, spec.input, ("spec", "input"))
        if spec.schedule:
            try:
                schedule.next_tick(spec.schedule, 0)
            except schedule.BadSchedule as error:
                yield ("spec", "schedule"), str(error)
            yield from self._of_input(spec.contract, spec.schedule.input, ("spec", "schedule", "input"))

    def _of_input(self, name: str, input: Json, place: Place) -> Iterator[structure.Fault]:
        contract = self._contracts.get(name)
        try:
            text = encode(input, "it")
        except BadValue as error:
            yield place, str(error)
            return
        if contract and "spec.context.inputSchema" not in evaluation.findings(contracts.validation(contract)):
            found = evaluation.findings(Validation(tuple(success.of_input(name, contract)), text))
            yield from ((place, fault.replace("the input", "it", 1)) for fault in found.values())
