"""Stops a thread that hangs."""

import ctypes
import threading


def raise_in(thread: threading.Thread, error: type[BaseException]) -> None:
    """The thread raises it when it next runs Python code."""
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(error))
