"""The refusals that capture makes."""

from ...diagnostics import AddConverter, Cause, Code, SetOption, StopAt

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
FROZEN_ARGUMENT = Cause(
    Code.STATE,
    "it is an object that holds tensors, such as a cache, and they would be frozen into the net",
    "pass the tensors in a tuple, list or dict, and build the object inside forward",
)
COMPARES_FUNCTIONS = Cause(
    Code.UNTRACEABLE,
    "it runs differently in an export, where `is` tells PyTorch's functions from their wrappers",
    "compare functions with == instead",
)
CHANCE = Cause(
    Code.RANDOM,
    "it draws a random number or reads a clock, and the net would hold what this call gave",
    [
        "make the call depend on self.training, or pass the number as an input",
        SetOption("keep_branches", True, "export it if the outputs do not depend on the number"),
    ],
)
FAST_PATH = Cause(
    Code.UNTRACEABLE,
    "PyTorch's fused attention gives other values than the plain operators that are exported",
    "call torch.backends.mha.set_fastpath_enabled(False), also where you run the model",
)
GRADIENT = Cause(
    Code.UNSUPPORTED,
    "it computes a gradient, and the net has only a forward pass",
    ["write the derivative out with tensor operators", StopAt()],
)
OWN_KERNELS = Cause(
    Code.UNTRACEABLE,
    "it uses a tensor subclass with __torch_dispatch__, which may compute anything",
    "turn it into a plain tensor first",
)
STOP_OBSERVERS = "freeze the ranges first: model.apply(torch.ao.quantization.disable_observer)"
