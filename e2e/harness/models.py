"""ModelEndpoints, their Secrets, and a scripted provider in a pod. All of them go when the test's namespace does."""

from pathlib import Path
from typing import Any

from e2e.harness import scripted
from e2e.harness.api import Object, collection
from e2e.harness.namespace import Namespace
from e2e.harness.programs import ROOT
from e2e.harness.release import NAMESPACE
from e2e.harness.resources import Contract
from e2e.harness.serving import serve


class Endpoint(Contract):
    """A ModelEndpoint. It belongs to no namespace, so its name starts with the test's."""

    kind = "ModelEndpoint"

    @classmethod
    def create(cls, ns: Namespace, name: str, **spec: Any) -> "Endpoint":
        endpoint = cls(ns, f"{ns.name}-{name}")
        ns.api.create(cls.kind, endpoint.name, spec=spec)
        ns.cleanup.callback(lambda: endpoint.exists() and endpoint.delete())
        return endpoint

    @property
    def path(self) -> str:
        return f"{collection(self.kind)}/{self.name}"


def store_key(ns: Namespace, key: str) -> Object:
    """Puts a key in a Secret of the operator's namespace, in place of any earlier one. Returns a `credential`."""
    path = f"{collection('Secret', NAMESPACE)}/{ns.name}"
    if ns.api.find(path):
        ns.api.call("PATCH", path, {"stringData": {"key": key}})
    else:
        ns.api.create("Secret", ns.name, NAMESPACE, stringData={"key": key})
        ns.cleanup.callback(ns.api.call, "DELETE", path)
    return {"name": ns.name, "key": "key"}


class Provider:
    """The package `scripted` in a pod of the namespace. Its docstring describes the replies and the profiles."""

    def __init__(self, ns: Namespace, *replies: Object, profile: str | None = None) -> None:
        self._ns = ns
        self._pod, self.address = serve(ns, "provider", Path(scripted.__file__).parent, scripted.PORT)
        self.use_profile(profile)
        self.script(*replies)

    def endpoint(self, name: str = "model", api: str = "OpenAI", *, tls: bool = False, **spec: Any) -> Endpoint:
        origin = f"https://{self.address}:{scripted.TLS_PORT}" if tls else f"http://{self.address}:{scripted.PORT}"
        usual = {"api": api, "baseURL": f"{origin}/v1" if api == "OpenAI" else origin, "model": "scripted-1"}
        if profile := scripted.PROFILES.get(self._profile):
            usual = {"api": profile.api, "baseURL": origin + profile.base_path, "model": profile.model}
        return Endpoint.create(self._ns, name, **usual | spec)

    def script(self, *replies: Object) -> None:
        self._order(script=replies)

    def use_profile(self, profile: str | None) -> None:
        """Later endpoints have that provider's API, path and model."""
        self._profile = profile
        self._order(profile=profile)

    def require_key(self, key: str) -> None:
        self._order(key=key)

    def serve_tls(self, pem: str) -> None:
        self._order(pem=pem)

    def release(self) -> None:
        self._order(release=True)

    @property
    def calls(self) -> list[Object]:
        return self._order(look=True)

    @property
    def refusals(self) -> list[str]:
        return [call["refusal"] for call in self.calls if "refusal" in call]

    def _order(self, **order: Any) -> list[Object]:
        return self._ns.api.call("POST", f"{self._pod}:{scripted.PORT}/proxy/control", order)


def frameworks_image() -> str:
    record = ROOT / ".dev/frameworks-image"
    assert record.exists(), "the image with the frameworks is not built; run `make frameworks`"
    return record.read_text().strip()
