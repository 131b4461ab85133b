"""TaskContracts: works out the version that can run, or why none can, and says so in `Ready`."""

import asyncio
import base64
import codecs
from dataclasses import dataclass
from weakref import WeakValueDictionary

from pydantic import ValidationError

from procfab.kernel.observe import contracts
from procfab.kernel.pods import pools
from procfab.kube.manifests import Owner
from procfab.model import kinds
from procfab.model.contract import ContractSpec, Version
from procfab.model.fields import Object, explain
from procfab.model.reasons import Cause, Reason
from procfab.model.status import ContractStatus, Warm
from procfab.model.values import MAX_VALUE_BYTES, printable
from procfab.model.worker import KeyRef
from procfab.reconciler import events
from procfab.reconciler.cluster import Cluster, soonest
from procfab.reconciler.pods import Pods
from procfab.reconciler.tool_grants import ToolGrants
from procfab.rules import contracts as rules
from procfab.rules.ceiling import above_ceiling
from procfab.rules.conditions import of_definition, with_conditions
from procfab.rules.grants import bad_listing
from procfab.validator.helper import NoHelper
from procfab.validator.lanes import StillValidating, ValidationJob, impatiently

# ConfigMaps and namespaces are read, not watched: a watch would bring them all. A new request reads them afresh.
_REREAD_WHEN_READY = 30.0
_REREAD_WHEN_MISSING = 2.0
_LEADER_LAG = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.4)  # and then there may be no leader


@dataclass
class _Parsed:
    identity: tuple[str, int]
    spec: ContractSpec | None
    fault: Cause | None
    is_checked: bool = False


class _Unreadable(Exception):
    pass


def _names_the_unwatched(spec: ContractSpec) -> bool:
    has_config_maps = any(document.config_map_key_ref for document in spec.context.documents)
    return has_config_maps or any(rule.namespaces for rule in spec.capabilities.kubernetes)


class Contracts:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods = Pods(cluster)
        self.tool_grants = ToolGrants(cluster.cache)
        self._parsed: dict[tuple[str, str], _Parsed] = {}
        self._recorded: dict[tuple[str, str], Version | Cause] = {}
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def reconcile(self, namespace: str, name: str) -> float | None:
        obj, found = await self.refresh(namespace, name)
        warm, delay = await self._tend_pool(namespace, name, obj)
        warnings = self.tool_grants.warnings((namespace, name), found.spec if isinstance(found, Version) else None)
        if obj is None:
            return delay
        spec = self._parse(obj).spec
        cause = found if isinstance(found, Cause) else Cause(Reason.VALID, "the contract can run")
        holding = of_definition(cause)
        status = ContractStatus(
            observed_generation=obj["metadata"]["generation"],
            reach=self._reach(namespace, spec),
            warm=warm,
            warnings=warnings or None,
        )
        now = self._cluster.kernel.clock()
        if await self._cluster.write_status(
            kinds.CONTRACT, obj, with_conditions(status.wire(), holding, cause, obj["status"], now)
        ):
            for warning in (each for each in warnings if each not in obj["status"].get("warnings", ())):
                cause = Cause(Reason.UNMATCHED_GRANT, warning)
                await events.record(self._cluster.client, kinds.CONTRACT, obj["metadata"], cause, is_warning=True)
        if spec and _names_the_unwatched(spec):
            return soonest(delay, _REREAD_WHEN_READY if holding["Ready"] else _REREAD_WHEN_MISSING)
        return delay

    async def _tend_pool(self, namespace: str, name: str, obj: Object | None) -> tuple[Warm | None, float | None]:
        kernel = self._cluster.kernel
        pool = await kernel.run(pools.maintain, namespace, name)
        owner = Owner(kinds.CONTRACT, name, obj["metadata"]["uid"]) if obj else None
        delays = [await self._pods.sync(owner, pod, spec) for pod, spec in pool.pods]
        return pool.status, soonest(*delays, None if pool.look_again is None else pool.look_again - kernel.clock())

    async def refresh(self, namespace: str, name: str) -> tuple[Object | None, Version | Cause | None]:
        """Brings the store up to date with the contract and its documents."""
        key = (namespace, name)
        async with self._locks.setdefault(key, asyncio.Lock()):
            obj = self._cluster.cache.living(kinds.CONTRACT, namespace, name)
            found = await self._resolve(namespace, name, obj) if obj else None
            if found is None or found != self._recorded.get(key):
                self._recorded.pop(key, None)
                await self._cluster.kernel.run(contracts.observe, namespace, name, found)
            if found is None:
                self._parsed.pop(key, None)
            else:
                self._recorded[key] = found
            return obj, found

    async def await_record(self, namespace: str, name: str) -> None:
        """`refresh`, for a follower. It asks the leader to write, since its own cache may be the one that is behind."""
        for pause in _LEADER_LAG:
            obj = self._cluster.cache.living(kinds.CONTRACT, namespace, name)
            try:
                with impatiently():
                    found = await self._resolve(namespace, name, obj) if obj else None
            except (StillValidating, NoHelper):  # it is left to its own pass, as on the leader
                return
            if await self._cluster.kernel.run(contracts.confirm, namespace, name, found):
                return
            await asyncio.sleep(pause)

    def forget_deleted(self) -> None:
        cache = self._cluster.cache
        self._parsed = {key: parsed for key, parsed in self._parsed.items() if cache.get(kinds.CONTRACT, *key)}

    async def _resolve(self, namespace: str, name: str, obj: Object) -> Version | Cause:
        parsed = self._parse(obj)
        if parsed.spec and not parsed.is_checked:
            parsed.fault, parsed.is_checked = await self._check(namespace, name, parsed.spec), True
        if parsed.fault or parsed.spec is None:
            assert parsed.fault
            return parsed.fault
        spec = parsed.spec
        if fault := rules.bad_reference(name, spec, lambda other: self._spec(namespace, other)):
            return fault
        if fault := bad_listing(name, namespace, spec, self._cluster.catalogue.lookup):
            return fault
        if fault := await self._cluster.rights.missing_target(name, namespace, spec):
            return fault
        documents = {}
        for document in spec.context.documents:
            try:
                ref = document.config_map_key_ref
                documents[document.name] = await self._read(namespace, ref) if ref else document.text or ""
            except _Unreadable as error:
                return Cause(Reason.MISSING_REFERENCE, f'document "{document.name}" of contract "{name}": {error}')
        if sum(len(text.encode()) for text in documents.values()) > MAX_VALUE_BYTES:
            message = f'the documents of contract "{name}" come to more than {MAX_VALUE_BYTES:,} bytes; leave some out'
            return Cause(Reason.INVALID_CONTRACT, message)
        return Version(spec=spec, documents=documents)

    async def _read(self, namespace: str, ref: KeyRef) -> str:
        config_map = await self._cluster.client.get(kinds.CONFIG_MAP, namespace, ref.name)
        if config_map is None:
            raise _Unreadable(f'ConfigMap "{ref.name}" does not exist; create it in this namespace')
        if ref.key in config_map.get("data", {}):
            return str(config_map["data"][ref.key]).removeprefix("\ufeff")
        if ref.key not in config_map.get("binaryData", {}):
            raise _Unreadable(f'ConfigMap "{ref.name}" has no key "{ref.key}"; add it')
        # kubectl puts a file here when it is not UTF-8, as those saved by Windows tools often are not.
        data = base64.b64decode(config_map["binaryData"][ref.key])
        try:
            return data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
        except UnicodeDecodeError:
            raise _Unreadable(f'key "{ref.key}" of ConfigMap "{ref.name}" is not text; save it as UTF-8') from None

    def _parse(self, obj: Object) -> _Parsed:
        metadata = obj["metadata"]
        namespace, name, identity = metadata["namespace"], metadata["name"], (metadata["uid"], metadata["generation"])
        known = self._parsed.get((namespace, name))
        if known and known.identity == identity:
            return known
        try:
            parsed = _Parsed(identity, ContractSpec.model_validate(obj["spec"]), None)
        except ValidationError as error:
            parsed = _Parsed(identity, None, Cause(Reason.INVALID_CONTRACT, printable(explain(error, "spec"))))
        self._parsed[namespace, name] = parsed
        return parsed

    async def _check(self, namespace: str, name: str, spec: ContractSpec) -> Cause | None:
        kernel, validation = self._cluster.kernel, rules.validation(spec)
        found = await kernel.validator.findings(ValidationJob(namespace, name, validation)) if validation.items else {}
        fault = rules.invalid(name, spec, found) or above_ceiling(name, namespace, spec.capabilities, kernel.settings)
        return fault and Cause(fault.reason, printable(fault.message))

    def _spec(self, namespace: str, name: str) -> ContractSpec | None:
        obj = self._cluster.cache.living(kinds.CONTRACT, namespace, name)
        return self._parse(obj).spec if obj else None

    def _reach(self, namespace: str, spec: ContractSpec | None) -> list[str]:
        def contract_of(specialist: str) -> str | None:
            process = self._cluster.cache.living(kinds.PROCESS, namespace, specialist)
            return process["spec"]["contract"] if process and process["spec"]["type"] == "Specialist" else None

        return rules.reach(spec, lambda other: self._spec(namespace, other), contract_of) if spec else []
