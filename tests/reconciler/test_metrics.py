"""The metrics tell what is going on."""

from prometheus_client.parser import text_string_to_metric_families

from e2e.harness import eventually

JUDGE = """
    async def on_input(ctx, input):
        assert input == "good", "not good"
"""


def test_metrics_count_by_namespace_and_contract_and_never_by_process(ns, release):
    resident = ns.contract("judge", JUDGE).resident()
    resident.ask("good")
    resident.send("bad").reaches("Failed")
    resident.reaches("Idle")

    def value(name, **labels):
        labels |= {"namespace": ns.name, "contract": "judge"}
        samples = [sample for family in text_string_to_metric_families(release.metrics()) for sample in family.samples]
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    eventually(lambda: value("procfab_processes", phase="Idle") == 1, "the gauge of processes")
    assert value("procfab_requests_total", outcome="Succeeded", reason="Completed") == 1
    assert value("procfab_requests_total", outcome="Failed", reason="WorkerError") == 1
    assert value("procfab_request_duration_seconds_count") == 2
    assert value("procfab_start_seconds_count", start="cold") == 1
    assert resident.name not in release.metrics()
