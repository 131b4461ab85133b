"""Routes a request to its verb, once its sender is known and allowed."""

import asyncio
import inspect
import json
import re
import secrets
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

import jsonpatch

from procfab.kube.client import Client
from tests.support.apiserver import transports
from tests.support.apiserver.auth import ADMIN, Auth
from tests.support.apiserver.errors import StatusError
from tests.support.apiserver.registry import Registry
from tests.support.apiserver.resources import RESOURCES, Resource, discovery
from tests.support.apiserver.selectors import selector

ADMIN_TOKEN = "token-of-the-admin"
_MAX_BODY_BYTES = 3 * 2**20
_PATH = re.compile(
    r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+)(?=/))?/([^/]+)(?:/([^/]+)(?:/([^/]+))?)?",
)
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass(frozen=True)
class Request:
    verb: str
    resource: Resource
    namespace: str | None
    name: str | None
    subresource: str | None
    query: dict
    headers: dict
    body: object
    user: dict

    @property
    def kind(self):
        return self.resource.kind

    @property
    def target(self):
        """As RBAC writes it: `pods`, `pods/log`."""
        return "/".join(filter(None, (self.resource.plural, self.subresource)))

    @property
    def options(self):
        return {"strict": self.query.get("fieldValidation") == "Strict", "dry_run": "dryRun" in self.query}


class ApiServer:
    def __init__(self, *namespaces, clock=time.time):
        self.registry = Registry(clock)
        self.auth = Auth(self.registry)
        self.undiscovered = set()  # kinds that discovery leaves out, as it may while the server starts
        self.requests = []
        self.interceptors = []  # each is given every request that is allowed, and may wait or raise `StatusError`
        self.is_away = False  # to `client()`
        self.logs = {}  # by the name of a pod: its lines, each with its time in front
        self._pages = {}
        self._watches = set()
        self._oldest_version = 0
        self.auth.add_token(ADMIN_TOKEN, ADMIN)
        for namespace in ("default", *namespaces):
            self.add("Namespace", None, namespace)

    # What a test does directly.

    def client(self, token=ADMIN_TOKEN):
        """The operator's client, with no socket between the two."""
        return Client(transports.InProcess(self, token))

    def add(self, kind, namespace, name, metadata=(), **fields):
        return self.registry.create(kind, namespace, {"metadata": {"name": name, **dict(metadata)}, **fields})

    def put(self, kind, namespace, name, **fields):
        """Creates the object, or replaces these fields of it. A `status` is written through its subresource."""
        if old := self.registry.find(kind, namespace, name):
            return self.registry.update(old, old | fields, status="status" in fields)
        return self.add(kind, namespace, name, **fields)

    def backdate(self, kind, namespace, name, timestamp):
        obj = self.registry.get(kind, namespace, name)
        self.registry.store(obj | {"metadata": obj["metadata"] | {"creationTimestamp": timestamp}})

    def discard(self, kind, namespace, name):
        if old := self.registry.find(kind, namespace, name):
            self.registry.delete(old, {})

    def refuse(self, verb, target, code, message, *, once=False):
        """Refuses one kind of request, such as `create` of `pods`."""

        def intercept(request):
            if (request.verb, request.target) == (verb, target):
                if once:
                    self.interceptors.remove(intercept)
                raise StatusError(code, message)

        self.interceptors.append(intercept)

    def compact(self):
        """Forgets the history, and ends each watch as one that has fallen behind it. What it has not sent is lost."""
        self._oldest_version = self.registry.version
        for queue in self._watches:
            while not queue.empty():
                queue.get_nowait()
            queue.put_nowait(None)

    # What a client does.

    async def handle(self, method, url, headers, data):
        """Returns the status, and an object, a log's bytes, or a watch's events. Header names are in lower case."""
        try:
            user = self._authenticate(headers)
            listed = [resource for kind, resource in RESOURCES.items() if kind not in self.undiscovered]
            if document := method == "GET" and discovery(listed, urlsplit(url).path):
                return 200, document
            self.requests.append(request := self._parse(method, urlsplit(url), headers, data, user))
            self._authorize(request)
            for intercept in list(self.interceptors):
                if inspect.isawaitable(outcome := intercept(request)):
                    await outcome
            return 201 if request.verb == "create" else 200, self._dispatch(request)
        except StatusError as error:
            return error.code, error.body

    def _authenticate(self, headers):
        review = self.auth.review_token(headers.get("authorization", "").partition(" ")[2])
        if not review.get("authenticated"):
            raise StatusError(401, "Unauthorized")
        return review["user"]

    def _parse(self, method, url, headers, data, user):
        parts = _PATH.fullmatch(url.path)
        core, grouped, namespace, plural, name, subresource = parts.groups() if parts else [None] * 6
        served = (r for r in RESOURCES.values() if (r.api_version, r.plural) == (core or grouped, plural))
        if (resource := next(served, None)) is None or (namespace and not resource.is_namespaced):
            raise StatusError(404, "the server could not find the requested resource")
        if len(data) > _MAX_BODY_BYTES:
            raise StatusError(413, f"Request entity too large: limit is {_MAX_BODY_BYTES}")
        query, verb = dict(parse_qsl(url.query)), _VERBS[method]
        if verb == "get" and not name:
            verb = "watch" if query.get("watch") in ("true", "1") else "list"
        try:
            body = json.loads(data) if data else {}
        except ValueError as error:
            raise StatusError(400, f"the body cannot be decoded: {error}") from None
        return Request(verb, resource, namespace, name and unquote(name), subresource, query, headers, body, user)

    def _authorize(self, request):
        resource, username = request.resource, request.user["username"]
        namespace = request.name if request.kind == "Namespace" else request.namespace
        what = {"verb": request.verb, "group": resource.group, "resource": request.target, "name": request.name}
        if not self.auth.allows(username, request.user.get("groups", ()), what | {"namespace": namespace}):
            action = f'{request.verb} resource "{request.target}" in API group "{resource.group}"'
            raise StatusError(403, f'{resource} is forbidden: User "{username}" cannot {action}')

    def _dispatch(self, request):
        registry = self.registry
        if request.name is None:
            return self._dispatch_on_collection(request)
        old = registry.get(request.kind, request.namespace, request.name)
        is_status = request.subresource == "status" and request.resource.has_status
        match request.verb, None if is_status else request.subresource and request.target:
            case "get", None:
                return old
            case "update", None:
                return registry.update(old, request.body, status=is_status, **request.options)
            case "patch", None:
                return registry.update(old, _patched(old, request), status=is_status, **request.options)
            case "delete", None:
                last, is_gone = registry.delete(old, request.body)
                is_shown = not is_gone or request.kind in ("Pod", "ServiceAccount")
                return last if is_shown else {"apiVersion": "v1", "kind": "Status", "status": "Success"}
            case "get", "pods/log":
                return self._log(request)
            case "create", "serviceaccounts/token":
                return {"status": {"token": self._issue(old, request.body["spec"])}}
        raise StatusError(404, "the server could not find the requested resource")

    def _dispatch_on_collection(self, request):
        match request.verb, request.kind:
            case "create", "TokenReview":
                spec = request.body["spec"]
                return request.body | {"status": self.auth.review_token(spec["token"], spec.get("audiences"))}
            case "create", "SubjectAccessReview" | "LocalSubjectAccessReview":
                spec = request.body["spec"]
                if request.namespace not in (None, spec["resourceAttributes"].get("namespace")):
                    raise StatusError(400, "spec.resourceAttributes.namespace must match namespace")
                is_allowed = self.auth.allows(spec.get("user"), spec.get("groups", ()), spec["resourceAttributes"])
                return request.body | {"status": {"allowed": is_allowed}}
            case "create", _ if request.namespace or not request.resource.is_namespaced:
                return self.registry.create(request.kind, request.namespace, request.body, **request.options)
            case "list" | "watch", _:
                labels, fields = (request.query.get(f"{each}Selector", "") for each in ("label", "field"))
                selects = selector(request.resource, request.namespace, labels, fields)
                return (self._list if request.verb == "list" else self._watch)(request, selects)
        raise StatusError(405, "the server does not allow this method on the requested resource")

    def _issue(self, account, spec):
        reference, namespace = spec.get("boundObjectRef"), account["metadata"]["namespace"]
        pod = reference and self.registry.get("Pod", namespace, reference["name"])
        return self.auth.issue(account, spec.get("audiences") or (), pod)

    def _list(self, request, selects):
        """Every page is from the version of the first."""
        if token := request.query.get("continue"):
            if token not in self._pages:
                raise StatusError(400, "invalid continue token")
            version, items = self._pages[token]
        else:
            version, items = self.registry.version, list(filter(selects, self.registry.list(request.kind)))
        metadata, limit = {"resourceVersion": str(version)}, int(request.query.get("limit", 0))
        if 0 < limit < len(items):
            metadata["continue"] = token = secrets.token_hex(8)
            self._pages[token], items = (version, items[limit:]), items[:limit]
        if "as=PartialObjectMetadataList" in request.headers.get("accept", ""):
            envelope = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}
            partial = [envelope | {"metadata": obj["metadata"]} for obj in items]
            return envelope | {"kind": "PartialObjectMetadataList", "metadata": metadata, "items": partial or None}
        envelope = {"apiVersion": request.resource.api_version, "kind": f"{request.kind}List"}
        return envelope | {"metadata": metadata, "items": items}

    async def _watch(self, request, selects):
        queue, registry = asyncio.Queue(), self.registry

        def add(change):
            if change.object["kind"] == request.kind:
                was = change.old is not None and selects(change.old)
                if change.type != "DELETED" and selects(change.object):
                    queue.put_nowait({"type": "MODIFIED" if was else "ADDED", "object": change.object})
                elif was:
                    queue.put_nowait({"type": "DELETED", "object": _at_version_of(change)})

        if not (since := int(request.query.get("resourceVersion") or 0)):
            for obj in filter(selects, registry.list(request.kind)):
                queue.put_nowait({"type": "ADDED", "object": obj})
        elif since < self._oldest_version:
            queue.put_nowait(None)
        for change in registry.changes[since:] if since else ():
            add(change)
        registry.listeners.append(add)
        self._watches.add(queue)
        try:
            while event := await queue.get():
                yield event
            yield {"type": "ERROR", "object": StatusError(410, "too old resource version").body}
        finally:
            registry.listeners.remove(add)
            self._watches.discard(queue)

    def _log(self, request):
        lines = self.logs.get(request.name, b"").splitlines(keepends=True)
        since = request.query.get("sinceTime", "")[:19].encode()  # whole seconds
        lines = [line for line in lines if line >= since][-int(request.query.get("tailLines", 0)) :]
        log = b"".join(line if request.query.get("timestamps") else line.partition(b" ")[2] for line in lines)
        return log[: int(request.query.get("limitBytes", len(log)))]


def _at_version_of(change):
    """An object that leaves a watch is sent as it was before, with the new version."""
    version = {"resourceVersion": change.object["metadata"]["resourceVersion"]}
    return change.old | {"metadata": change.old["metadata"] | version}


def _patched(old, request):
    match request.headers.get("content-type"):
        case "application/merge-patch+json":
            return _merged(old, request.body)
        case "application/json-patch+json":
            try:
                return jsonpatch.apply_patch(old, request.body)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
                raise StatusError(422, "the server rejected our request due to an error in our request") from None
    raise StatusError(415, "the body of the request was in an unknown format")


def _merged(value, patch):
    if not isinstance(patch, dict):
        return patch
    value = value if isinstance(value, dict) else {}
    kept = {key: part for key, part in value.items() if key not in patch}
    return kept | {key: _merged(value.get(key), part) for key, part in patch.items() if part is not None}
