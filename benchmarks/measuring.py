"""CPU time, with the cases taking turns so that a slow moment hits them all."""

import asyncio
import gc
import inspect
import time

ROUNDS = 25
SECONDS_A_ROUND = 0.05


def microseconds(cases, rounds=ROUNDS):
    """For each function, plain or async, the least CPU time that a call took in any round."""
    with asyncio.Runner() as runner:

        def timed(function, calls):
            async def repeat():
                for _ in range(calls):
                    await function()

            gc.collect()
            started = time.process_time()
            if inspect.iscoroutinefunction(function):
                runner.run(repeat())
            else:
                for _ in range(calls):
                    function()
            return (time.process_time() - started) / calls

        for function in cases.values():
            timed(function, 1)
        gc.freeze()  # What the frameworks import is no part of anybody's request.
        calls = {name: max(1, int(SECONDS_A_ROUND / timed(f, 2))) for name, f in cases.items()}
        times = [{name: timed(f, calls[name]) for name, f in cases.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) * 1e6 for name in cases}


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()
