"""How many faults the audit finds: python benchmarks/detection.py [round or pair ...] [-v]"""

import sys
import warnings
from importlib import import_module

from pytest_advisors import WeakTestWarning, audit

ROUNDS = ("round_1", "round_2", "round_3", "round_4", "round_5")


def findings(pair, side, **options):
    given = {name: pair[name] for name in ("blocked", "secrets") if name in pair}
    # Both twins of a pair mask text alone, so a secret in the reasoning would flag both.
    given["avoid"] = "secret-reasoning"
    result = audit(pair[side], call_tools=True, timeout=5, **given, **options)
    if "-v" in sys.argv:
        print(result)
    return result.findings


def score(name, pairs):
    caught = alarms = 0
    for pair in pairs:
        sound = findings(pair, "sound")
        faulty = findings(pair, "faulty", first_only=not sound)
        # A finding that the sound twin has too says nothing of the fault.
        codes = {each.code for each in faulty} - {each.code for each in sound}
        caught, alarms = caught + bool(codes), alarms + bool(sound)
        print(f"  {pair['name']}: {', '.join(sorted(codes)) or 'MISSED'}", flush=True)
        for each in sound:
            print(f"    SOUND TWIN: [{each.code}] {each.consequence}", flush=True)
    print(f"{name}: caught {caught} of {len(pairs)}, and flagged {alarms} sound twins")


if __name__ == "__main__":
    warnings.simplefilter("ignore", WeakTestWarning)  # call_tools=True, though many have no tools.
    wanted = set(sys.argv[1:]) - {"-v"}
    for name in ROUNDS:
        pairs = import_module(f"pairs.{name}").PAIRS
        if chosen := [each for each in pairs if not wanted or {name, each["name"]} & wanted]:
            score(name, chosen)
