"""The schemas, against the one inside real Caffe."""

import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from caffe_proto import load_schema
from pytorch_to_caffe.runtimes.real_caffe import CAFFE


@pytest.fixture(scope="module")
def real_file():
    script = (
        "import sys, caffe; sys.stdout.buffer.write(caffe.io.caffe_pb2.DESCRIPTOR.serialized_pb)"
    )
    return subprocess.run([CAFFE.python, "-c", script], check=True, capture_output=True).stdout


def facts(pool, message):
    described = descriptor_pb2.DescriptorProto()
    found = pool.FindMessageTypeByName(f"caffe.{message}")
    found.CopyToProto(described)
    return {
        field.name: (
            *(field.number, field.type, field.label, field.type_name, field.options.packed),
            known.default_value
            if (known := found.fields_by_name[field.name]).has_default_value
            else None,
            known.enum_type and {value.name: value.number for value in known.enum_type.values},
        )
        for field in described.field
    }


def test_every_field_is_caffes(real_file):
    real, ours = descriptor_pool.DescriptorPool(), load_schema().NetParameter.DESCRIPTOR.file
    real.AddSerializedFile(real_file)
    assert len(ours.message_types_by_name) > 35
    for message in ours.message_types_by_name:
        theirs = facts(real, message)
        for name, field in facts(ours.pool, message).items():
            assert field == theirs[name], f"{message}.{name}"


def test_loads_beside_another_caffe_pb2(real_file):
    descriptor_pool.Default().AddSerializedFile(real_file)
    load_schema.cache_clear()
    assert load_schema().NetParameter(name="n").SerializeToString() == b"\n\x01n"


@pytest.mark.parametrize(
    ("schema", "field", "number"),
    [
        ("xilinx", "permute_param", 202),
        ("xilinx", "deephi_resize_param", 1202),
        ("xilinx", "gs_tiling_param", 1300),
        ("xilinx", "parameter_param", None),
        ("opencv", "permute_param", 148),
        ("caffe", "permute_param", None),
    ],
)
def test_forks_have_their_own_numbers(schema, field, number):
    fields = load_schema(schema).message_class("LayerParameter").DESCRIPTOR.fields
    assert {found.name: found.number for found in fields}.get(field) == number
