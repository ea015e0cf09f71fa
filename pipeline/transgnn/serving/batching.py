"""One thread computes. It takes all that waits, and answers alike questions as one."""

import asyncio
import queue
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from transgnn.live.answers import Live, Question
from transgnn.serving.current import Current

MAX_WAITING, MAX_BATCH = 256, 64
Answer = tuple[dict[str, Any], str]  # with the version of the run that gave it
Job = tuple[Question, asyncio.Future[Answer]]


class Busy(Exception):
    """The queue is full."""


class Batcher:
    def __init__(self, current: Current, on_batch: Callable[[int], None]) -> None:
        self.current, self._on_batch = current, on_batch
        self.waiting, self._jobs = 0, queue.SimpleQueue[Job | None]()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    async def ask(self, question: Question) -> Answer:
        if self.waiting >= MAX_WAITING:
            raise Busy
        self.waiting += 1
        try:
            self._jobs.put((question, future := asyncio.get_running_loop().create_future()))
            return await future
        finally:
            self.waiting -= 1

    def _work(self) -> None:
        # A request is over before OpenMP's threads are awake. The limit is this thread's alone,
        # and torch would lift it at its first call here.
        torch.get_num_threads()
        threadpool_limits(1, "openmp")
        while True:
            jobs, groups = [self._jobs.get()], defaultdict(list)
            with suppress(queue.Empty):
                while len(jobs) < MAX_BATCH:
                    jobs.append(self._jobs.get_nowait())
            for job in (x for x in jobs if x and not x[1].cancelled()):
                groups[job[0].company].append(job)
            for group in groups.values():
                served = self.current.served
                self._answer(served.live, served.version, group)
                del served  # which may be a run that is no longer served
            if None in jobs:
                return

    def _answer(self, live: Live, version: str, jobs: list[Job]) -> None:
        try:
            replies = live.answer([question for question, _ in jobs])
        except Exception as error:
            for job in jobs if jobs[1:] else ():  # one's mistake is not the others'
                self._answer(live, version, [job])
            if not jobs[1:]:
                _settle(jobs[0][1], error)
            return
        self._on_batch(len(jobs))
        for (_, future), reply in zip(jobs, replies, strict=True):
            _settle(future, (reply, version))


def _settle(future: asyncio.Future[Answer], outcome: Answer | Exception) -> None:
    def settle() -> None:
        if future.done():
            return
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    with suppress(RuntimeError):  # the server has stopped
        future.get_loop().call_soon_threadsafe(settle)
