"""What the agent tells its model, and how the model's words become an answer."""

import json

import pytest

from procfab_worker.runners.agent import answers
from tests.agent.rig import call, calls, says
from tests.support.handlers import broken, echo

CAUSE = {"type": "object", "required": ["cause"], "properties": {"cause": {"type": "string"}}}
CITED = 'From the runbook [1]:\n```json\n{"cause": "x"}\n```\nSee also [2, 3].'


async def test_a_task_and_a_model_make_an_agent(rig, model):
    documents = [{"name": "tone", "text": "Be dry."}]
    await rig.agent(
        says("It is the disk."),
        model=model,
        task="Find the cause.",
        constraints={"rules": ["Never guess."]},
        context={"documents": documents},
    )

    status = await rig.run({"app": "web"})

    assert (status.result, status.usage.tokens) == ("It is the disk.", 15)
    assert rig.system() == 'Find the cause.\n\nRules:\n- Never guess.\n\n<document name="tone">\nBe dry.\n</document>'
    assert rig.transcript() == [("user", '{"app":"web"}')]
    assert await rig.output() == "It is the disk."


async def test_the_process_chooses_among_the_models(rig):
    await rig.agent(grants={"models": ["gpt", "claude"]})
    await rig.world.start("agent", model="claude")
    assert [body["model"] for body in rig.sent] == ["claude-1"]


async def test_an_on_demand_document_is_seen_only_once_it_is_loaded(rig):
    runbook = {"name": "runbook", "description": "How web fails", "onDemand": True, "text": "Check the disk."}
    await rig.agent(calls(call("load_document", name="runbook")), context={"documents": [runbook]})

    await rig.run()

    assert "How web fails" in json.dumps(rig.sent[0])
    assert "Check the disk." not in json.dumps(rig.sent[0])
    assert rig.results() == ["Check the disk."]


async def test_an_answer_is_found_among_prose(rig, model):
    await rig.agent(says('Here:\n```json\n{"cause": "disk",}\n```\nBye.'), model=model, output={"schema": CAUSE})
    assert (await rig.run()).result == {"cause": "disk"}
    assert len(rig.sent) == 1
    assert '"required":["cause"]' in rig.system()


async def test_prose_is_reshaped_without_spending_a_revision(rig, model):
    success = {"maxRevisions": 0}
    await rig.agent(says("The disk."), says({"cause": "disk"}), model=model, output={"schema": CAUSE}, success=success)

    assert (await rig.run()).result == {"cause": "disk"}

    if model == "gpt":
        assert rig.sent[1]["response_format"]["json_schema"]["schema"] == CAUSE
    else:
        assert rig.sent[1]["tool_choice"] == {"type": "none"}


async def test_a_server_that_refuses_a_response_format_is_asked_without_one(rig):
    rig.endpoint("gpt", contextWindow=4096)
    await rig.agent({"status": 400, "message": "unknown field"}, says({"cause": "disk"}), output={"schema": CAUSE})

    assert (await rig.run()).result == {"cause": "disk"}
    assert ["response_format" in body for body in rig.sent] == [True, False]


async def test_a_rejected_answer_is_revised_without_repeating_the_work(rig, model):
    kit = await rig.tools()
    check = {"rule": "result.cause != 'gremlins'", "message": "Name a real cause."}
    await rig.agent(
        calls(call("kit__echo", text="disk full")),
        says({"cause": "gremlins"}),
        says({"cause": "disk"}),
        model=model,
        tools=["echo"],
        output={"schema": CAUSE},
        success={"checks": [check]},
    )

    assert (await rig.run()).result == {"cause": "disk"}

    *_, result, rejected, feedback = rig.transcript()
    assert (result, rejected) == (("result", "disk full"), ("assistant", '{"cause": "gremlins"}'))
    assert "Name a real cause." in feedback[1]
    assert kit.calls == ["echo"]


async def test_a_model_that_never_meets_the_schema_violates_the_contract(rig):
    await rig.agent(says("No idea.", repeat=True), output={"schema": CAUSE})
    status = await rig.run()
    assert status.reason == "ContractViolated"
    assert "output schema" in status.message


async def test_empty_replies_are_prompted_and_then_reported(rig, model):
    await rig.agent(says("", repeat=True), model=model)
    status = await rig.run()
    assert (status.reason, len(rig.sent)) == ("WorkerError", 3)
    assert "3 empty replies" in status.message


async def test_a_providers_refusal_is_reported_in_its_own_words_and_a_retry_goes_on(rig):
    await rig.agent({"status": 400, "message": "no such deployment"}, says("fine"), failure={"retries": 1})
    await rig.world.start("agent")
    await rig.world.wait("1m")
    assert (await rig.ended()).result == "fine"
    assert "no such deployment" in rig.transcript()[0][1]


async def test_the_model_is_warned_once_when_the_budget_runs_low(rig):
    spends = calls(call("set_alarm", when="bad"), usage={"input": 8500})
    await rig.agent(spends, calls(call("set_alarm", when="worse")), constraints={"budget": {"tokens": 10_000}})

    assert (await rig.run()).result == "ok"
    assert [json.dumps(body).count("budget is nearly spent") for body in rig.sent] == [0, 1, 1]


async def test_a_budget_stops_an_agent_that_goes_on(rig):
    steps = [calls(call("set_alarm", when=f"bad {n}"), usage={"input": 3000}) for n in range(9)]
    await rig.agent(*steps, constraints={"budget": {"tokens": 9200}})
    status = await rig.run()
    assert (status.phase, status.reason, len(rig.sent)) == ("Terminated", "BudgetExceeded", 3)


async def test_a_small_model_is_offered_only_what_was_asked_for(rig):
    rig.endpoint("gpt", contextWindow=4096)
    await rig.agent(name="plain")
    await rig.agent(name="patient", task="Use set_alarm to wait.")

    await rig.run(name="plain")
    await rig.run(name="patient")

    assert (list(rig.offered(0)), list(rig.offered(1))) == ([], ["set_alarm", "cancel_alarm"])


async def test_it_reviews_with_only_a_prose_task(rig, world):
    verdicts = says({"verdict": "revise", "feedback": "Say why."}), says('I think: {"verdict": "approve"}')
    await rig.agent(*verdicts, name="critic", task="Be strict.")

    async def answer(ctx, input):
        return ctx.feedback or "first"

    await world.contract("work", answer, success={"review": {"contract": "critic"}})

    assert "Say why." in (await rig.run(name="work")).result
    assert json.loads(rig.transcript(0)[0][1])["result"] == "first"
    assert "Be strict." in rig.system()
    assert '"verdict"' in rig.system()


async def test_it_recovers_with_only_a_prose_task(rig, world):
    await rig.agent(says({"action": "resolve", "result": 7}), name="medic", task="Salvage it.")
    await world.contract("work", broken, failure={"recovery": {"contract": "medic"}})

    assert (await rig.run(name="work")).result == 7
    assert "no good" in json.loads(rig.transcript()[0][1])["attempts"][0]["message"]


async def test_it_asks_a_specialist(rig, world):
    await world.contract("dba", echo, context={"inputSchema": CAUSE})
    await world.start("dba", type="Specialist")
    await rig.agent(calls(call("ask_dba", cause="locks")), grants={"specialists": ["dba"]})

    await rig.run()

    assert rig.offered()["ask_dba"] == CAUSE
    assert rig.results() == ['{"cause":"locks"}']


@pytest.mark.parametrize(
    ("words", "schema", "answer"),
    [
        ('{"cause": "a\nb"}', CAUSE, {"cause": "a\nb"}),
        ('Given {"app": 1} I say {"cause": "x"}, see {"note": 2}', CAUSE, {"cause": "x"}),
        ('Not {"cause": "x"} but {"cause": "y"}', CAUSE, {"cause": "y"}),
        ('{"cause": "keeps ,} in text"}', CAUSE, {"cause": "keeps ,} in text"}),
        ("As [1] says: [1, 2, 3]", {"type": "array"}, [1, 2, 3]),
        ('{"cause": "OOM"}.', CAUSE, {"cause": "OOM"}),
        ('"High".', {"enum": ["Low", "High"]}, "High"),
        ('{"cause": "keeps \\" ,} in text",}', CAUSE, {"cause": 'keeps " ,} in text'}),
        ("True.", {"type": "boolean"}, True),
        ("```\n42\n```", {"type": "integer"}, 42),
        ("42", {"type": "string"}, "42"),
        ('"quoted"', {"type": "string"}, "quoted"),
        ("high", {"enum": ["low", "high"]}, "high"),
        ('{"a": 1}', {"anyOf": [CAUSE]}, {"a": 1}),
        (CITED, {"$ref": "#/$defs/a~1b", "$defs": {"a/b": CAUSE}}, {"cause": "x"}),
        (CITED, {"allOf": [{"$ref": "#/definitions/c"}], "definitions": {"c": CAUSE}}, {"cause": "x"}),
        (CITED, {"oneOf": [{"required": ["fix"]}, {"$ref": "#/$defs/c"}], "$defs": {"c": CAUSE}}, {"cause": "x"}),
        (CITED, {"anyOf": [CAUSE, {"type": "null"}]}, {"cause": "x"}),
        ('[{"cause": "x"}], as in [1, 2]', {"type": "array", "items": CAUSE}, [{"cause": "x"}]),
        (CITED, {"anyOf": [CAUSE, {"type": "string"}]}, {"cause": "x"}),
        ("As in [1].", {"anyOf": [CAUSE, {"type": "string"}]}, "As in [1]."),
        ("7", {"$ref": "#"}, 7),
    ],
)
def test_answers_are_read_leniently(words, schema, answer):
    assert answers.read(words, schema) == answer


@pytest.mark.parametrize(
    "words", ["no", '{"cause": NaN}', '{"cause": "\\ud800"}', '{"outer": {"cause": "x"}, "cut', "[" * 100_000, "[1]"]
)
def test_what_is_no_answer_is_not_taken_for_one(words):
    with pytest.raises(answers.NoAnswer):
        answers.read(words, CAUSE)


async def test_the_answer_to_a_residents_alarm_is_revised_like_any_other(rig, world):
    check = {"rule": "result != 'tea'", "message": "Be polite."}
    steps = calls(call("set_alarm", when="1h", note="tea time")), says("Will do."), says("tea"), says("Tea, please.")
    await rig.agent(*steps, success={"checks": [check]})
    await world.start("agent", type="Scoped", resident=True, input="Remind me.")

    await world.wait("1h")

    assert (await world.status("agent")).result == "Tea, please."
    rings, rejected, feedback = rig.transcript()[-3:]
    assert (rings, rejected) == (("user", "Your alarm rings: tea time"), ("assistant", "tea"))
    assert "Be polite." in feedback[1]
    assert "tea time" not in feedback[1]
