"""Calling a model whose provider may be unavailable: first its fallbacks, and then patience."""

import asyncio
import os
import time
from collections.abc import Callable

from procfab_worker.errors import Denied, ModelError
from procfab_worker.gateway import Gateway, Listener, Unavailable
from procfab_worker.protocol import Message

FIRST_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 30.0
REPORT_SECONDS = 5.0  # a report also shows that the turn has not stalled

# The other options belong to one API, or are refused by some of the models of the other.
_PORTABLE = (
    *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("max_tokens", "max_completion_tokens", "stop", "prompt_cache"),
)


class PatientCall:
    """`models` is the one that was asked for, and then its fallbacks. `report` takes None when a wait is over."""

    def __init__(
        self,
        gateway: Gateway,
        models: list[Message],
        request: Message,
        listener: Listener | None,
        report: Callable[[str | None], None],
    ) -> None:
        self._gateway = gateway
        self._models = models
        self._request = request
        self._listener = listener
        self._report = report

    async def make(self, patience: float) -> Message:
        outcome = await self._try_each(will_wait=patience > 0)
        if isinstance(outcome, Unavailable) and outcome.is_transient and patience > 0:
            try:
                outcome = await self._wait_out(outcome, patience)
            finally:
                self._report(None)
        if isinstance(outcome, Unavailable):
            raise ModelError(outcome.status, outcome.message)
        return outcome

    async def _wait_out(self, outage: Unavailable, patience: float) -> Message | Unavailable:
        """Half of the time to the deadline is left for retries and recovery."""
        if (left := await self._gateway.time_left()) is not None:
            patience = min(patience, left / 2)
        give_up_at, pause = time.monotonic() + patience, FIRST_PAUSE_SECONDS
        while (now := time.monotonic()) < give_up_at:
            # Jitter keeps a fan-out from returning in step. `random` is left alone: its state is the handler's.
            wake_at = min(now + max(pause * (0.5 + os.urandom(1)[0] / 512), outage.retry_after), give_up_at)
            while (now := time.monotonic()) < wake_at:
                self._report(f'waiting for model "{self._models[0]["name"]}", which is unavailable: {outage}')
                await asyncio.sleep(min(wake_at - now, REPORT_SECONDS))
            outcome = await self._try_each(will_wait=True)
            if not (isinstance(outcome, Unavailable) and outcome.is_transient):
                return outcome
            outage, pause = outcome, min(pause * 2, MAX_PAUSE_SECONDS)
        name = self._models[0]["name"]
        return Unavailable(outage.status, f'model "{name}" was unavailable for {patience:.0f} s: {outage.message}')

    async def _try_each(self, *, will_wait: bool) -> Message | Unavailable:
        first, *fallbacks = self._models
        try:
            return await self._gateway.chat(first, self._request, self._listener, brief=will_wait or bool(fallbacks))
        except Unavailable as error:
            outage = error
        refusal = None
        for model in fallbacks:
            request = self._request
            if model["api"] != first["api"]:
                request = {name: value for name, value in request.items() if name in _PORTABLE}
            try:
                brief = will_wait or model is not fallbacks[-1]
                return await self._gateway.chat(model, request, self._listener, brief=brief)
            except (ModelError, Denied) as error:
                outage.message += f'; its fallback "{model["name"]}" failed too: {error}'
                if isinstance(error, Unavailable) and error.is_transient:
                    outage.is_transient, outage.retry_after = True, min(outage.retry_after, error.retry_after)
                elif isinstance(error, ModelError) and error.status in (400, 413, 422):
                    refusal = refusal or error
        if refusal:  # the caller may know the remedy, such as a shorter conversation
            raise ModelError(refusal.status, outage.message, code=refusal.code)
        return outage
