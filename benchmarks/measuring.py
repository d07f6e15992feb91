"""CPU time, with the cases taking turns so that a slow moment hits them all."""

import asyncio
import gc
import inspect
import time
from contextlib import nullcontext

ROUNDS = 25
SECONDS_A_ROUND = 0.05


def microseconds(cases, inside=None):
    """For each function, plain or async, the least CPU time that a call took in any round.

    `inside` may give a case a function that opens the context in which it is timed.
    """
    with asyncio.Runner() as runner:

        def timed(name, calls):
            async def repeat():
                for _ in range(calls):
                    await function()

            function = cases[name]
            with (inside or {}).get(name, nullcontext)():
                gc.collect()
                started = time.process_time()
                if inspect.iscoroutinefunction(function):
                    runner.run(repeat())
                else:
                    for _ in range(calls):
                        function()
                return (time.process_time() - started) / calls

        for name in cases:
            timed(name, 1)
        gc.freeze()  # What the frameworks import is no part of anybody's request.
        calls = {name: max(1, int(SECONDS_A_ROUND / timed(name, 2))) for name in cases}
        rounds = [{name: timed(name, calls[name]) for name in cases} for _ in range(ROUNDS)]
    return {name: min(each[name] for each in rounds) * 1e6 for name in cases}


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()
