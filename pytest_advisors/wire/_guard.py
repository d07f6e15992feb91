"""Keeps a test off the network, below any HTTP library, with an audit hook on sockets."""

import ipaddress
import socket
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Self

from pytest_advisors.values._errors import NetworkBlocked

__tracebackhide__ = True

_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
_WATCHED = frozenset(_SENDS + _LOOKUPS)
_guards: "list[NetworkGuard]" = []

# While it is set, a recording's request is on its way to the real provider.
let_out = ContextVar("pytest_advisors.let_out", default=False)


class NetworkGuard:
    """Inside `with`, blocks all but the allowed hosts: names, addresses, ranges or "loopback"."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self.attempts: list[NetworkBlocked] = []
        self.own_servers: set[tuple[str, int]] = set()
        self._allowed = [host.lower() for host in allowed]
        self._names: set[str] = set()
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for host in self._allowed:
            for each in ("localhost", "127.0.0.0/8", "::1") if host == "loopback" else (host,):
                try:
                    self._networks.append(ipaddress.ip_network(each, strict=False))
                except ValueError:
                    self._names.add(each)
        self._looked_up: set[str] = set()

    def __enter__(self) -> Self:
        _install_hook()
        _guards.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _guards.remove(self)

    def allows(self, host: str) -> bool:
        address = _address(host)
        if address is None:
            return host.lower().rstrip(".") in self._names
        if any(address in network for network in self._networks):
            return True
        return any(address in _addresses_of(name) for name in list(self._looked_up))

    def _check(self, event: str, args: tuple[Any, ...]) -> None:
        target = args[1] if event in _SENDS else args
        # Unix sockets and the like stay on this machine, and so does a look-up of an address.
        if event in _SENDS and (
            args[0].family not in (socket.AF_INET, socket.AF_INET6) or not target
        ):
            return
        host = target[0].decode(errors="replace") if isinstance(target[0], bytes) else target[0]
        if event in _LOOKUPS and (not host or _address(host)):
            return
        if self.allows(host) or is_own_server(self.own_servers, host, (*target, None)[1]):
            if event in _LOOKUPS:
                self._looked_up.add(host)
            return
        if event == "socket.connect":
            args[0].close()  # Callers clean up after an OSError only.
        port = f":{target[1]}" if target[1:] and target[1] else ""
        self.attempts.append(
            NetworkBlocked(
                f"This test uses a fake model, and tried to reach {host}{port}. Fake that service "
                "(fake_llm_api answers the providers' SDKs), or allow it with "
                f"@pytest.mark.advisors(allow_hosts={[*self._allowed, host]}) or the ini option "
                "advisors_allow_hosts."
            )
        )
        raise self.attempts[-1]

    def _problems(self, failure: BaseException | None = None) -> list[str]:
        caught = {str(each): None for each in self.attempts if each is not failure}
        return [f"NetworkBlocked was raised, and something caught it: {each}" for each in caught]

    def _checkpoint(self) -> Callable[[], None]:
        attempts = list(self.attempts)
        return lambda: self.attempts.__setitem__(slice(None), attempts)


def is_guarded() -> bool:
    return bool(_guards)


def admit(server: tuple[str, int]) -> None:
    """A server of ours that starts under a guard may be reached."""
    for guard in _guards:
        guard.own_servers.add(server)


def is_own_server(servers: Collection[tuple[str, int]], host: str, port: int | None) -> bool:
    return ("127.0.0.1" if host == "localhost" else host, port) in servers


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _addresses_of(name: str) -> set[object]:
    with suppress(OSError):
        return {_address(str(found[4][0])) for found in socket.getaddrinfo(name, None)}
    return set()


@cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so it is added only once a test asks for it.

    No Python code may run for other events. On Python 3.11 that would let two threads into
    `sys.settrace` at once, and under coverage one of them would die as it starts. So each event
    is set as an attribute: a watched one meets its property, and a second hook drops the rest.
    That leaves only a finalizer or a `gc` callback, if the collector happens to run in the event.
    """

    def check(event: str, _: object, args: tuple[Any, ...]) -> None:
        if _guards and not let_out.get():
            _guards[-1]._check(event, args)

    events = type("Events", (), {name: property(fset=partial(check, name)) for name in _WATCHED})()
    sys.addaudithook(partial(setattr, events))
    sys.addaudithook(vars(events).pop)
