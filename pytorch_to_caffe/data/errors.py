"""The refusal of samples."""

from ..diagnostics.errors import ExportError


class DataError(ExportError):
    """Images or tensors cannot be read, or do not suit the model's input."""
