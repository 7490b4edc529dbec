"""Runs nets in a process of its own, because a tool can abort on a net that it dislikes.

The tool's Python starts this file as a script. That may be as old as 3.6, and lacks this package.
Its argument is a runtime's script, which defines ``load(prototxt, caffemodel, **settings)``. That
returns ``run(inputs, wanted)``, which returns arrays by blob name. Each of ``wanted`` is a blob's
name, the layer that writes it, and its place among that layer's tops.

A message is one line of JSON, then the raw float32 arrays that the line announces.
"""

import json
import os
import runpy
import signal
import sys
import time
from typing import Any, BinaryIO

import numpy as np


def send(stream: BinaryIO, header: Any, arrays: Any) -> None:
    shapes = [[name, array.shape] for name, array in arrays.items()]
    stream.write(json.dumps(dict(header, arrays=shapes)).encode() + b"\n")
    for array in arrays.values():
        stream.write(np.ascontiguousarray(array, "<f4").reshape(-1).view(np.uint8).data)
    stream.flush()


def receive(stream: BinaryIO) -> Any:
    line = stream.readline()
    if not line:
        raise EOFError
    header, arrays = json.loads(line.decode()), {}
    for name, shape in header["arrays"]:
        arrays[name] = np.empty(shape, "<f4")
        if stream.readinto(arrays[name].reshape(-1).view(np.uint8).data) != arrays[name].nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return header, arrays


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    load = runpy.run_path(sys.argv[1])["load"]
    send(replies, {}, {})  # the tool could be imported
    nets: Any = {}
    while True:
        try:
            request, inputs = receive(sys.stdin.buffer)
        except EOFError:
            return
        if request["cpu_seconds"]:  # the signal ends this process, even inside native code
            signal.setitimer(signal.ITIMER_PROF, request["cpu_seconds"])
        nets = {key: nets[key] for key in request["in_use"] if key in nets}  # free the others first
        try:
            answer(request, inputs, nets.setdefault(request["net"], {}), load, replies)
        except Exception as error:
            del nets[request["net"]]
            text = f"{type(error).__name__}: {error}".strip()
            # A tool may put a whole traceback into the message. Its last line has the cause.
            send(replies, {"error": text.splitlines()[-1] if "Traceback" in text else text}, {})


def answer(request: Any, inputs: Any, variants: Any, load: Any, replies: BinaryIO) -> None:
    """Run one variant of a net. Two stay loaded: one for its outputs, one for its inner blobs."""
    variant = json.dumps(request["variant"])
    if variant not in variants:
        if len(variants) > 1:
            variants.clear()
        variants[variant] = load(*request["files"], **request["settings"])
    start = time.perf_counter()
    blobs = variants[variant](inputs, request["wanted"])
    send(replies, {"seconds": time.perf_counter() - start}, blobs)


if __name__ == "__main__":
    main()
