"""One of the other processes. It makes the calls that it is sent, until its parent ends."""

import gc
import os
import queue
import signal
import sys
import threading
from importlib import import_module

from wrf.processes.messages import receive, reply_to, send
from wrf.threads import one_blas_thread


def serve(modules: list[str]) -> None:
    # Ctrl-C is for the parent, whose end stops this process at once. Python's own exit is slow.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # the libraries make millions of lasting objects
    # On copies of the standard streams, so that no library can read or write among the messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(receive(incoming))
        finally:
            os._exit(0)  # even in the middle of a long task

    threading.Thread(target=listen, daemon=True).start()
    for module in modules:
        import_module(module)
    with one_blas_thread():
        send(b"", outgoing)
        while True:
            send(reply_to(requests.get()), outgoing)


if __name__ == "__main__":
    serve(sys.argv[1:])
