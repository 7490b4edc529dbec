"""Runs ``app`` against a stand-in for a vendor's runtime, and computes its nets."""

import math
import os
import socket
import threading
from pathlib import Path

import numpy as np

from .support import run

STAND_INS = Path(__file__).with_name("stand_ins")


def on_chip(nets):
    """Make a ``run`` for ``app``. ``nets[stem]`` holds the inputs' shapes, and a function."""

    def serve(end):
        with end, end.makefile("rb") as stream:
            while stem := stream.readline().decode().strip():
                shapes, compute = nets[stem]
                given = [np.frombuffer(stream.read(4 * math.prod(s)), "f4") for s in shapes]
                outputs = compute(*map(np.reshape, given, shapes))
                end.sendall(b"".join(x.astype("f4").tobytes() for x in outputs))

    def run_app(*command, given=b"", **variables):
        ours, theirs = socket.socketpair()
        server = threading.Thread(target=serve, args=[ours])
        server.start()
        with theirs:
            env = os.environ | {"STAND_IN_SOCKET": str(theirs.fileno()), **variables}
            done = run(*command, given=given, env=env, pass_fds=[theirs.fileno()])
        server.join()
        return done

    return run_app


def assert_each_failure_is_clean(run_app, *command):
    """Let each call of the runtime fail in turn. A leak or a misuse ends with another status."""
    for call in range(1, 500):
        status, _, errors = run_app(*command, STAND_IN_FAILS=str(call))
        if status == 0:
            break
        assert status == 1 and errors.startswith("error: ") and errors.count("\n") == 1, errors
    assert status == 0 and call > 4
