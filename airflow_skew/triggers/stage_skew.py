"""Wait for a Spark application in the triggerer."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_skew.model import InputError, SkewError

if TYPE_CHECKING:
    from airflow_skew.provider.wait import Poller

__all__ = ["StageSkewTrigger"]

# Threads of our own: a slow History Server must not use up those that other triggers share.
_THREADS = ThreadPoolExecutor(max_workers=8, thread_name_prefix="airflow-skew")


class StageSkewTrigger(BaseTrigger):
    """Wakes its `StageSkewSensor` when there is something to do. The worker gives the verdict."""

    def __init__(self, *, wait: dict[str, Any], poke_interval: float) -> None:
        super().__init__()
        self.wait = wait
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"wait": self.wait, "poke_interval": self.poke_interval}
        return f"{__name__}.StageSkewTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        event: dict[str, Any] = {"wait": self.wait}
        try:
            await self._wait_for_progress()
        except Exception as error:  # Airflow would drop the message of a trigger that crashes
            # Only its type, since the message of an unforeseen error may hold a secret.
            crash = f"the trigger was stopped by {type(error).__name__}"
            event["error"] = str(error) if isinstance(error, SkewError) else crash
            event["is_final"] = isinstance(error, InputError)
        yield TriggerEvent(event)

    async def _wait_for_progress(self) -> None:
        poller = await _in_thread(self._new_poller)()
        while (remaining := poller.wait.deadline - time.time()) > 0:
            await asyncio.sleep(min(self.poke_interval, remaining))  # the worker has just polled
            if await _in_thread(poller.poll)():
                return

    def _new_poller(self) -> Poller:
        """Importing the log reader takes long enough to stall the event loop."""
        from airflow_skew.provider.wait import Poller, Wait

        return Poller(Wait.from_dict(self.wait))


def _in_thread(function: Any) -> Any:
    # Unlike asyncio.to_thread, this lets Airflow 3's blocking calls find their way to the loop.
    return sync_to_async(function, thread_sensitive=False, executor=_THREADS)
