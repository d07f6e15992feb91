"""Stops a thread that hangs."""

import ctypes
import threading
from contextlib import suppress


class _Received(BaseException):
    pass


def raise_in(thread: threading.Thread, error: type[BaseException]) -> None:
    """The thread raises it when it next runs Python code."""
    send = ctypes.pythonapi.PyThreadState_SetAsyncExc
    # On Python 3.11, every thread under a tracer such as coverage's spins at its next function
    # call until some thread has received such an error. A waiting thread cannot, so this one does.
    with suppress(_Received):
        send(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(error))
        send(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_Received))
