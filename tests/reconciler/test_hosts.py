"""What `capabilities.hosts` does to a pod and its policies."""

from e2e.harness import HOLD
from e2e.harness.release import NAMESPACE
from e2e.harness.traffic import Party, may_send

PROXY = {"app.kubernetes.io/name": "procfab-egress-proxy", "app.kubernetes.io/instance": "procfab"}
VARIABLES = {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}


def test_only_a_pod_with_hosts_is_led_to_the_proxy_and_a_lower_ceiling_stops_it(ns, release):
    release.upgrade(ceiling={"hosts": ["*.example.com"]})
    contract = ns.contract("fetcher", HOLD, capabilities={"hosts": ["git.example.com"]})
    process = contract.run()
    pods = [process.held().get(), ns.contract("plain", HOLD).run().held().get()]
    policies, proxy = ns.list("NetworkPolicy"), Party(namespace=NAMESPACE, labels=PROXY)

    assert [[port for port in (3128, 9090) if may_send(policies, Party.of(pod), proxy, port)] for pod in pods] == [
        [3128],
        [],
    ]
    assert not may_send(policies, Party.of(pods[0]), Party("203.0.113.1"), 443)
    given = [{each["name"] for each in pod["spec"]["containers"][0]["env"]} & VARIABLES for pod in pods]
    assert given == [VARIABLES, set()]

    release.upgrade(ceiling={"hosts": ["docs.example.com"]})

    assert 'host "git.example.com"' in contract.verdict("AboveCeiling")["message"]
    process.reaches("Failed", "AboveCeiling")
