"""Compiles the schemas into descriptor sets. The metadata is in pyproject.toml."""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
SCHEMAS = ROOT / "caffe_proto" / "schemas"
TARGETS = ROOT / "pytorch_to_caffe" / "targets"


class BuildWithBindings(build_py):
    def run(self) -> None:
        # Into the source tree, so that an editable install finds them too.
        for source in [*SCHEMAS.glob("*.proto"), *TARGETS.glob("*/*.proto")]:
            output = f"--descriptor_set_out={SCHEMAS / source.stem}.binpb"
            if protoc.main(["protoc", f"--proto_path={source.parent}", output, source.name]):
                raise RuntimeError(f"protoc could not compile {source}")
        super().run()


setup(cmdclass={"build_py": BuildWithBindings})
