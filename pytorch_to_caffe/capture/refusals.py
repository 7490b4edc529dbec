"""The refusals that capture makes."""

from ..diagnostics import AddConverter, Cause, Code, SetOption, StopAt

BRANCH = Cause(
    Code.BRANCH,
    "it hands a value that depends on the input to Python, where the export cannot follow it",
    [
        "keep the computation in tensors (torch.where replaces an if)",
        StopAt(),
        SetOption("keep_branches", True, "freeze what this example gave"),
    ],
)
ESCAPE = Cause(
    Code.UNTRACEABLE,
    "it takes values that depend on the input out of PyTorch, where the export cannot follow them",
    ["keep the computation in tensors", AddConverter(), StopAt()],
)
DYNAMIC_SHAPE = Cause(
    Code.DYNAMIC_SHAPE,
    "the shape of its result depends on the data, and a Caffe blob's cannot",
    ["mask with torch.where instead", StopAt()],
)
WRITTEN_UNSEEN = Cause(
    Code.UNTRACEABLE,
    "it reads a tensor that code outside PyTorch filled, such as a C++ extension or NumPy",
    ["give the function or module that fills it a converter", "fill it with tensor operators"],
)
OTHER_THREAD = Cause(
    Code.UNTRACEABLE,
    "another thread computes with an activation, where the export cannot follow it",
    "run the whole forward pass on one thread",
)
NOT_DENSE = Cause(
    Code.DATA_TYPE,
    "it makes a nested, sparse or MKL-DNN tensor, and a Caffe blob is a plain array",
    "keep tensors dense, with padding and a mask where their sizes differ",
)
OVERLAPPING_WRITE = Cause(
    Code.UNSUPPORTED,
    "it writes to an expanded tensor, whose elements share their memory",
    "clone the tensor before the write",
)
COMPILES = Cause(
    Code.UNTRACEABLE,
    "it compiles code during the pass, and the export cannot see into that",
    "call torch.compile outside forward",
)
CONTROL_FLOW = Cause(
    Code.BRANCH,
    "Caffe has no control flow, and the export cannot see into this operator",
    ["compute both branches and use torch.where", "write the loop out in Python"],
)
HIDDEN_ARGUMENT = Cause(
    Code.UNTRACEABLE,
    "it has a converter, but is random or uses an activation that is no argument of it",
    "pass it every tensor that it uses",
)
CHANGED_ARGUMENT = Cause(
    Code.UNTRACEABLE,
    "it has a converter, but changes an argument that it does not return",
    "make it work on a copy",
)
NO_OUTPUT = Cause(
    Code.UNSUPPORTED, "it returns no tensor", "return tensors, alone or in tuples, lists or dicts"
)
STATE = Cause(
    Code.STATE,
    "it keeps state between calls, so one input gives different results",
    "take the state as an input and return the new state as an output",
)
STOP_OBSERVERS = "freeze the ranges first: model.apply(torch.ao.quantization.disable_observer)"
