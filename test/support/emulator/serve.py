"""Serves MiniStack on a free port of loopback until standard input ends, and then kills whatever it started.

The first line of standard output is the endpoint. Each later line is a decision of IAM, as JSON.
"""

import asyncio
import ctypes
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

HOST = "127.0.0.1"
PR_SET_CHILD_SUBREAPER = 36


def stay_on_loopback(event: str, arguments: tuple) -> None:
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if address[0] not in (HOST, "::1"):
            raise PermissionError(f"The emulator may not use the address {address}")


def serve() -> None:
    sys.addaudithook(stay_on_loopback)
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    endpoint = f"https://{HOST}:{port}"
    # MiniStack reads its settings when it is imported.
    os.environ.update(MINISTACK_HOST=HOST, GATEWAY_PORT=str(port), AWS_ENDPOINT_URL=endpoint)

    import additions
    import hypercorn.asyncio
    from ministack.app import app

    additions.install()
    # MiniStack's own main() would also take port 443, which two tests cannot share.
    config = hypercorn.Config.from_mapping(
        bind=f"fd://{listener.detach()}",
        certfile=os.environ["MINISTACK_SSL_CERT"],
        keyfile=os.environ["MINISTACK_SSL_KEY"],
        keep_alive_timeout=3600,
    )
    print(endpoint, flush=True)
    asyncio.run(hypercorn.asyncio.serve(app, config))


def kill_children() -> None:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                os.kill(int(stat.parent.name), signal.SIGKILL)


def supervise(server: int) -> None:
    """Standard input also ends when the test's process is killed, so even then nothing is left."""

    def await_end_of_input() -> None:
        os.read(0, 1)
        kill_children()

    threading.Thread(target=await_end_of_input, daemon=True).start()
    try:
        while os.wait()[0] != server:
            pass
    finally:
        with suppress(ChildProcessError):
            while True:
                kill_children()
                os.wait()


# Jobs have process groups of their own. This makes each of them our child once its parent has died.
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
with tempfile.TemporaryDirectory(prefix="gpu-wheels-emulator-") as folder:
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    child = os.fork()
    if child:
        supervise(child)
    else:
        serve()
