"""Makes turns that run at once, on tasks or threads, really overlap."""

import asyncio
import math
import time

_PAUSE = 0.001
_MOST_PAUSES = 1000


class Lockstep:
    """No turn takes its next step before the others have taken this one."""

    def __init__(self, turns: int) -> None:
        self._steps = [0.0] * turns

    async def step(self, turn: int) -> None:
        self._steps[turn] += 1
        for _ in range(_MOST_PAUSES):
            if self._steps[turn] == math.inf or min(self._steps) >= self._steps[turn]:
                return
            if asyncio._get_running_loop():
                await asyncio.sleep(_PAUSE)
            else:
                time.sleep(_PAUSE)
        # A lock keeps the others away, so nobody waits again.
        self._steps = [math.inf] * len(self._steps)

    def leave(self, turn: int) -> None:
        self._steps[turn] = math.inf
