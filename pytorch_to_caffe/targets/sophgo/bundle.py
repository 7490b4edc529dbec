"""What a deployment's folder needs for TPU-MLIR."""

from __future__ import annotations

from pathlib import Path

from ..scripted import ScriptBundler
from .tooling import TPU_MLIR


class SophgoBundler(ScriptBundler):
    script = Path(__file__).with_name("make_model.py")
    environment = TPU_MLIR
    device_file = "a `.cvimodel` or `.bmodel` file"
    products = ("{}.cvimodel", "{}.bmodel")
