"""ServiceAccounts that no pod will ever own, as when a leader that was frozen creates one for a pod long forgotten."""

from procfab.kernel.query import inventory
from procfab.kube.cache import place_of
from procfab.kube.client import ApiError
from procfab.model import kinds, names
from procfab.model.fields import Object
from procfab.reconciler.cluster import Cluster

_OURS = f"{names.MANAGED_BY_LABEL}={names.MANAGER},{names.CONTRACT_LABEL}"


async def sweep(cluster: Cluster) -> None:
    # A pod's record commits before its account is created, so the accounts must be listed first.
    found = [obj for scope in cluster.kernel.settings.namespaces or [""] for obj in await _list(cluster, scope)]
    recorded = await inventory.pod_ids(cluster.kernel)
    for account in filter(_awaits_its_pod, found):
        namespace, name = place_of(account)
        if f"{namespace}/{name}" not in recorded:
            await cluster.client.delete(kinds.ACCOUNT, namespace, name, uid=account["metadata"]["uid"])


async def _list(cluster: Cluster, namespace: str) -> list[Object]:
    try:
        pages = cluster.client.pages(kinds.ACCOUNT, namespace, metadata_only=True, labelSelector=_OURS)
        return [obj async for page in pages for obj in page["items"] or ()]
    except ApiError as error:
        if error.status == 403 and namespace:  # it was deleted, and the chart's role with it
            return []
        raise


def _awaits_its_pod(account: Object) -> bool:
    return any(owner["apiVersion"] == names.API_VERSION for owner in account["metadata"].get("ownerReferences", ()))
