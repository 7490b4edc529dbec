"""Reads and writes Caffe's prototxt and caffemodel files. Knows nothing of PyTorch."""

from .atomic import BACKUP_SUFFIX, StrPath, Transaction, files_in, transaction
from .net import MAX_FILE_BYTES, Array, FormatError, Net
from .reader import read_net, read_prototxt, read_weights
from .schema import SCHEMAS, Schema, load_schema
from .text import Block, parse_blocks
from .writer import embed_weights, prototxt_text, write_net

__all__ = [
    "BACKUP_SUFFIX",
    "MAX_FILE_BYTES",
    "SCHEMAS",
    "Array",
    "Block",
    "FormatError",
    "Net",
    "Schema",
    "StrPath",
    "Transaction",
    "embed_weights",
    "files_in",
    "load_schema",
    "parse_blocks",
    "prototxt_text",
    "read_net",
    "read_prototxt",
    "read_weights",
    "transaction",
    "write_net",
]
