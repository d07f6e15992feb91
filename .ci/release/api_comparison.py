"""Compares two descriptions of the API, and allows only what breaks no program."""

from api_description import DERIVED

_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def breaks(released, today):
    """One sentence for each thing that the release offered and today's code does not."""
    if not released:
        raise ValueError("The release's description is empty, so nothing would be checked.")
    found = []
    for name, facts in released.items():
        if name in today:
            for fact, was in facts.items():
                found += [f"{name}: {each}" for each in _changes(fact, was, today[name].get(fact))]
        elif (owner := name.rpartition(".")[0]) in today or owner not in released:
            found.append(f"{name}: is gone")
    return found


def _changes(fact, was, now):
    if fact == "parameters" and now is not None:
        return [*_lost_parameters(was, now), *_new_obligations(was, now)]
    if fact == "bases":
        return [f"is no longer a {base}" for base in was if base not in (now or ())]
    if fact == "demands":
        return [f"users must now supply {name}" for name in now or () if name not in was]
    if isinstance(was, bool) and fact != "value":
        return [f"is no longer {fact}"] if was and not now else []
    return [] if was == now else [f"{fact} was {was!r}, and is now {now!r}"]


def _lost_parameters(was, now):
    for position, old in enumerate(was):
        name, new = old["name"], _successor(position, old, now)
        if new is None:
            yield f"no longer takes {_spelled(old)}"
        elif old["kind"] in _BY_POSITION and new not in _positional(now)[position : position + 1]:
            yield f"{name} is no longer positional argument {position + 1}"
        elif "default" in old and new.get("default") not in (old["default"], DERIVED):
            default = new.get("default", "nothing")
            yield f"{name} defaulted to {old['default']}, and now to {default}"


def _new_obligations(was, now):
    known = [_successor(position, old, now) for position, old in enumerate(was)]
    starred = any(old["kind"] == "VAR_POSITIONAL" for old in was)
    for new in now:
        if new not in known and "default" not in new and "VAR_" not in new["kind"]:
            yield f"now requires {new['name']}"
    for new in _positional(now)[len(_positional(was)) :] if starred else ():
        yield f"{new['name']} now takes an argument that went to *args"


def _successor(position, old, now):
    """The parameter that gets what a caller passed for `old`."""
    if old["kind"] in _BY_NAME:
        found = [new for new in now if new["name"] == old["name"] and new["kind"] in _BY_NAME]
    elif old["kind"] == "POSITIONAL_ONLY":
        found = _positional(now)[position:]
    else:
        found = [new for new in now if new["kind"] == old["kind"]]
    return found[0] if found else None


def _positional(parameters):
    return [each for each in parameters if each["kind"] in _BY_POSITION]


def _spelled(parameter):
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter["kind"], "")
    return stars + parameter["name"] + ("=" if parameter["kind"] in _BY_NAME else "")
