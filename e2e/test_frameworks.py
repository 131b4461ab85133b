"""Agents written on published SDKs and frameworks run as they are, and a budget stops them."""

import pytest

from e2e.harness import Provider
from e2e.harness.models import frameworks_image

pytestmark = pytest.mark.slow

# Each calls a tool for as long as the model asks it to, and knows nothing of the gateway.
OPENAI = """
    import openai

    async def on_input(ctx, input):
        client, messages = openai.OpenAI(), [{"role": "user", "content": input}]
        tools = [{"type": "function", "function": {"name": "weather", "strict": True}}]
        assert [model.id for model in client.models.list()] == [f"{ctx.namespace}-model"]
        while True:
            with client.chat.completions.stream(model="scripted-1", messages=messages, tools=tools) as stream:
                message = stream.get_final_completion().choices[0].message
            if not message.tool_calls:
                return message.content
            messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "sunny"}]
"""
ANTHROPIC = """
    import anthropic

    async def on_input(ctx, input):
        client, messages = anthropic.AsyncAnthropic(), [{"role": "user", "content": input}]
        tools = [{"name": "weather", "input_schema": {"type": "object"}}]
        assert [model.id async for model in client.models.list()] == [f"{ctx.namespace}-model"]
        while True:
            async with client.messages.stream(model="scripted-1", max_tokens=100, messages=messages, tools=tools) as s:
                content = (await s.get_final_message()).content
            if content[0].type == "text":
                return content[0].text
            result = {"type": "tool_result", "tool_use_id": content[0].id, "content": "sunny"}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
"""
AGENTS_SDK = """
    from agents import Agent, Runner, function_tool

    @function_tool
    def weather() -> str:
        return "sunny"

    async def on_input(ctx, input):
        agent = Agent(name="forecaster", instructions=ctx.task, model="scripted-1", tools=[weather])
        return (await Runner.run(agent, input, max_turns=1000)).final_output
"""
LANGGRAPH = """
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def weather() -> str:
        "Says what the weather is."
        return "sunny"

    async def on_input(ctx, input):
        model = ChatOpenAI(model="scripted-1").bind_tools([weather])
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
        graph.add_node("tools", ToolNode([weather]))
        graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
        state = await graph.compile().ainvoke({"messages": input}, {"recursion_limit": 1000})
        return state["messages"][-1].content
"""


@pytest.mark.parametrize(
    ("script", "speaks", "path"),
    [
        pytest.param(OPENAI, "OpenAI", "/v1/chat/completions", id="openai"),
        pytest.param(ANTHROPIC, "Anthropic", "/v1/messages", id="anthropic"),
        pytest.param(AGENTS_SDK, "OpenAI", "/v1/responses", id="openai-agents"),
        pytest.param(LANGGRAPH, "OpenAI", "/v1/chat/completions", id="langgraph"),
    ],
)
def test_an_agent_on_a_framework_answers_and_is_stopped_when_it_loops(ns, script, speaks, path):
    usage = {"input": 290, "output": 10}
    use_tool = {"calls": [{"name": "weather"}], "usage": usage}
    provider = Provider(ns, use_tool, {"text": "It is sunny.", "usage": usage}, use_tool | {"repeat": True})
    agent = ns.contract(
        "agent",
        script,
        capabilities={"models": [provider.endpoint(api=speaks).name]},
        constraints={"budget": {"tokens": 3000}},
        worker={"image": frameworks_image()},
    ).resident()

    answered = agent.send("How is the weather?").reaches("Succeeded")
    assert (answered["result"], answered["usage"]["tokens"]) == ("It is sunny.", 600)
    assert "sunny" in str(provider.calls[1]["body"])

    stopped = agent.send("And tomorrow?").reaches("Failed", "BudgetExceeded")

    assert 1500 <= stopped["usage"]["tokens"] <= 3000
    assert [call["path"] for call in provider.calls] == [path] * (2 + stopped["usage"]["tokens"] // 300)
