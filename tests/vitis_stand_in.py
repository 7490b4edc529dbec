"""Stands in for vai_q_caffe and vai_c_caffe, and replays what the real ones answered.

To record again, delete the answers, and run the tests with VITIS_RECORD_FROM set to the folder of
the real programs.
"""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ANSWERS = Path(__file__).parent / "fixtures" / "vitis" / "answers.json"
KEPT = ("dump_gpu/*", "*/*.prototxt", "*/quantize_info.txt", "*/*.xmodel")


def question(program, arguments):
    """The command, and the layers of the net with their wiring and shapes."""
    text = Path(next(word for word in arguments if word.endswith(".prototxt"))).read_text()
    wiring = re.findall(r'(?:name|type|bottom|top): ".*?"|dim: \d+', text)
    words = [program, *arguments, os.environ.get("DECENT_DEBUG", ""), *wiring]
    return f"{program} {hashlib.sha256(' '.join(words).encode()).hexdigest()[:12]}"


def ask(program, arguments):
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    ended = subprocess.run([program, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = ended.stdout.decode().splitlines()
    log = [line for line in lines[:-1] if re.match(r"[WF]\d|terminate| +what", line)] + lines[-1:]
    files = {
        path.as_posix(): "" if path.suffix == ".xmodel" else path.read_bytes().decode("latin-1")
        for pattern in KEPT
        for path in sorted(Path().glob(pattern))
        if before.get(path) != path.stat().st_mtime_ns and not ended.returncode
    }
    files = {
        name: re.sub(r"\n *", " ", text) if "proto" in name else text
        for name, text in files.items()
    }
    return {"status": ended.returncode, "log": log, "files": files}


def main(program, *arguments):
    answers = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
    key = question(program, arguments)
    if real := os.environ.get("VITIS_RECORD_FROM"):
        answers[key] = ask(Path(real, program), arguments)
        ANSWERS.write_text(json.dumps(answers, indent=1, sort_keys=True) + "\n")
    if key not in answers:
        sys.exit(f"No answer is recorded for {key}.")
    answer = answers[key]
    for name, content in answer["files"].items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content.encode("latin-1"))
    print(*answer["log"], sep="\n", flush=True)
    if answer["status"] < 0:
        signal.raise_signal(-answer["status"])
    sys.exit(answer["status"])


if __name__ == "__main__":
    main(*sys.argv[1:])
