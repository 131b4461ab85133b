"""The examples do what they say."""

from e2e.harness import ROOT, Process, eventually


def test_the_scheduled_resident_is_woken_and_remembers(ns):
    history = ns.record("AgentProcess")
    ns.apply(*(file.read_text() for file in (ROOT / "examples/scheduled").glob("*.yaml")))
    watcher = Process(ns, "config-watch")
    eventually(lambda: "result" in watcher.status, "the first look")

    ns.create("ConfigMap", "flags", data={"dark": "true"})

    def reports():
        return [version["status"].get("result") for version in history.versions()]

    report = {"trigger": "schedule", "added": ["flags"], "changed": [], "removed": []}
    eventually(lambda: report in reports(), "a tick to report the new ConfigMap", patience=150)
    watcher.sleeps("Idle")
