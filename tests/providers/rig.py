"""The agent's rig with a provider for each profile, and the checks that every conversation must pass."""

import json
from collections import Counter
from decimal import Decimal

from e2e.harness.scripted import ScriptedProvider
from tests.providers import sdk

PRICE = {"input": "2", "cachedInput": "0.2", "cacheWrite": "2.5", "output": "10"}
_PRICED = {"input": "input", "cached": "cachedInput", "written": "cacheWrite", "output": "output"}

# A ModelEndpoint does not say which provider it is, so the gateway may find these out from one refusal each.
LEARNT = {
    "openai": ["max_tokens", "tools_need_responses"],
    "azure": ["max_tokens", "tools_need_responses"],
    "mistral": ["unknown_field", "role_order"],
}
# The fields that providers add to a chat's messages and calls. OpenAI and Azure must get none of them.
EXTENSIONS = {"reasoning", "reasoning_content", "reasoning_details", "extra_content"}


class Providers:
    def __init__(self, rig, stack):
        self._rig = rig
        self._stack = stack
        self._all = {}

    async def listed(self, profile, name=None, **spec):
        """The profile's provider, after it is put in the catalogue under `name`, or the profile's own."""
        if profile not in self._all:
            self._all[profile] = await self._stack.enter_async_context(ScriptedProvider(profile).serving())
        provider = self._all[profile]
        model = provider.profile
        usual = {"baseURL": provider.url + model.base_path, "model": model.model, "contextWindow": model.window}
        self._rig.endpoint(name or profile, model.api, **usual | {"price": PRICE} | spec)
        return provider

    async def check(self, *learnt, process="agent"):
        """Each provider refused only what `LEARNT` and `learnt` list, every body fits the SDK, and spend is exact."""
        for profile, provider in self._all.items():
            unexpected = Counter(provider.refusals) - Counter([*LEARNT.get(profile, ()), *learnt])
            assert not unexpected, (profile, [call["error"] for call in provider.calls if "error" in call])
            for call in provider.calls:
                body = call["body"] if profile in ("openai", "azure", "anthropic") else _standard(call["body"])
                assert not sdk.faults(call["path"].rpartition("/")[2], body), profile
        counts = [call["usage"] for provider in self._all.values() for call in served(provider)]
        usd = sum(each[count] * Decimal(PRICE[price]) for each in counts for count, price in _PRICED.items()) / 10**6
        usage = (await self._rig.world.status(process)).usage
        assert (usage.tokens, usage.usd) == (sum(each["prompt"] + each["output"] for each in counts), usd)


def served(provider):
    return [call for call in provider.calls if "usage" in call]


def sent(provider, n=-1):
    """The JSON of a call that was served."""
    return json.dumps(served(provider)[n]["body"], ensure_ascii=False)


def lost_reasoning(provider):
    """The numbers of the served calls whose reasoning the next one does not send back."""
    calls = served(provider)
    return [n for n, call in enumerate(calls[:-1]) if call.get("echo", "") not in sent(provider, n + 1)]


def offered(provider):
    """The name of each tool in the last call, by its description."""
    tools = [tool.get("function", tool) for tool in served(provider)[-1]["body"]["tools"]]
    return {tool.get("description"): tool["name"] for tool in tools}


def _standard(body):
    """A chat without the providers' extensions, which OpenAI's types do not have."""

    def plain(part):
        part = {name: value for name, value in part.items() if name not in EXTENSIONS}
        if isinstance(part.get("content"), list):
            part["content"] = [chunk for chunk in part["content"] if chunk["type"] != "thinking"]
        return part | ({"tool_calls": list(map(plain, part["tool_calls"]))} if "tool_calls" in part else {})

    return body | {"messages": list(map(plain, body["messages"]))}
