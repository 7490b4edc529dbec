"""Reads and writes Caffe's prototxt and caffemodel files. Knows nothing of PyTorch."""

from .atomic import BACKUP_SUFFIX, Transaction, files_in, transaction
from .net import MAX_FILE_BYTES, Array, FormatError, Net
from .reader import read_net, read_prototxt
from .schema import SCHEMAS, Schema, load_schema
from .writer import embed_weights, prototxt_text, write_net

__all__ = [
    "BACKUP_SUFFIX",
    "MAX_FILE_BYTES",
    "SCHEMAS",
    "Array",
    "FormatError",
    "Net",
    "Schema",
    "Transaction",
    "embed_weights",
    "files_in",
    "load_schema",
    "prototxt_text",
    "read_net",
    "read_prototxt",
    "transaction",
    "write_net",
]
