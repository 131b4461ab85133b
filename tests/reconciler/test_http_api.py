"""The HTTP API, as an application with a ServiceAccount uses it."""

import json

import pytest

from e2e.harness import Process, eventually
from tests.support.simulation import Application


@pytest.fixture
def app(ns):
    return Application(ns, "runner")


def test_an_input_that_no_object_could_hold_arrives_exactly_and_comes_back_whole(ns, app):
    ns.contract("echo")
    input = {"text": "ø\0" * 400_000, "big": 2**70, "float": 2.0}

    run = app.post("contracts/echo/runs?name=large&wait=80", input)

    assert json.dumps(run.json["request"]["result"]) == json.dumps(input)
    assert json.dumps(app.get("processes/large/result").json) == json.dumps(input)
    assert "input" not in Process(ns, "large").get()["spec"]


def test_a_resident_is_messaged_streamed_and_read_without_any_object(ns, app):
    script = """
        async def on_input(ctx, input):
            print("asked", input)
            ctx.emit("one ")
            if input == "slowly":
                await hold(ctx)
            ctx.emit("two")
            return input
    """
    resident = ns.contract("chat", script).resident(name="chat")

    sent = app.post("processes/chat/messages", "slowly")
    queued = app.post("processes/chat/messages", "never")
    events = f"{sent.headers['Location']}/events"
    delta = next(event for event in app.events(events) if event["event"] == "delta")
    cancelled = app.post(f"{queued.headers['Location']}/cancel")
    resident.held().release()
    rest = [event for event in app.events(events, Last_Event_ID=delta["id"]) if event["event"] != "phase"]

    assert (sent.status, cancelled.json["reason"], delta["data"]) == (202, "Deleted", {"text": "one "})
    assert [event["event"] for event in rest] == ["delta", "result"]
    assert (rest[0]["data"]["text"], rest[1]["data"]["result"]) == ("two", "slowly")
    assert app.post("processes/chat/messages?wait=80", 7).json["result"] == 7
    assert app.get(sent.headers["Location"]).json["sender"] == app.user
    assert [each["reason"] for each in app.get("processes/chat/requests").json["items"]] == [
        "Completed",
        "Deleted",
        "Completed",
    ]
    assert f"from {app.user}" in [entry["detail"] for entry in app.get("processes/chat/journal").json["items"]]
    assert [each["name"] for each in app.get("processes").json["items"]] == ["chat"]
    assert app.get("processes/chat/tree").json["items"][0]["phase"] == "Idle"
    assert ns.list("AgentMessage") == []

    resident.edit(terminate=True)
    resident.loses_its_pod()
    log = eventually(lambda: (log := app.get("processes/chat/logs").json)["ended"] and log, "the log to end")
    assert [line["text"] for line in log["items"]] == ["asked slowly", "asked 7"]
    assert app.post("processes/chat/messages", 8).json["reason"] == "ProcessEnded"
