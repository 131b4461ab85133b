"""What the workers' NetworkPolicies select and allow. The node enforces none, so no packet is sent."""

from e2e.harness import HOLD
from e2e.harness.api import collection
from e2e.harness.release import NAMESPACE
from e2e.harness.traffic import Party, may_receive, may_send

FIRST, SECOND = Party("203.0.113.1"), Party("203.0.113.129")


def test_a_worker_is_closed_to_all_but_dns_the_kernel_and_the_api_server(ns):
    history = ns.record("NetworkPolicy")
    contract = ns.contract("plain", HOLD)
    pod, _ = [process.held() for process in (contract.run(), contract.run())]
    worker, policies = Party.of(pod.get()), ns.list("NetworkPolicy")
    operators = ns.api.call("GET", f"{collection('Pod', NAMESPACE)}?labelSelector=app.kubernetes.io/name=procfab")
    operator = Party.of(operators["items"][0])
    found = ns.api.call("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")
    api_server = Party(found["endpoints"][0]["addresses"][0])
    resolver = ns.kubectl("exec", pod.name, "--", "cat", "/etc/resolv.conf").split("nameserver")[1].split()[0]

    assert may_send(policies, worker, Party(resolver), 53, "UDP")
    assert may_send(policies, worker, Party(namespace="kube-system", labels={"k8s-app": "kube-dns"}), 53)
    assert [port for port in (8080, 8081, 9090) if may_send(policies, worker, operator, port)] == [8081]
    assert may_send(policies, worker, api_server, found["ports"][0]["port"])
    lookalike, neighbour = Party(namespace=ns.name, labels=operator.labels), Party(namespace=ns.name)
    for other, port in [(api_server, 10250), (FIRST, 443), (FIRST, 53), (lookalike, 8081), (worker, 15071)]:
        assert not may_send(policies, worker, other, port)
    assert not any(may_receive(policies, worker, sender, 15071) for sender in (neighbour, operator, worker, FIRST))
    assert may_send(policies, neighbour, FIRST, 443) and may_receive(policies, neighbour, FIRST, 80)
    assert len(history.changes()) == 1  # one write serves every pod
