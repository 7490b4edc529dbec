"""What a model's outputs mean. A task turns them into results, and says when two results agree.

Nothing here imports PyTorch.
"""

from __future__ import annotations

from ..diagnostics import ExportError
from ..diagnostics.typed import load_settings
from .classify import Classify
from .detect import Detect
from .embed import Embed
from .segment import Segment
from .task import BuiltInTask, Count, LastStep, Output, Task
from .text import Text

__all__ = ["Classify", "Count", "Detect", "Embed", "Output", "Segment", "Task", "Text"]

TASKS: dict[str, type[Task]] = {
    cls.__name__.lower(): cls for cls in (Classify, Segment, Detect, Text, Embed)
}


def last_step_of(task: Task | None) -> LastStep | None:
    """Give the last step of a built-in task. One of the user's own may compute anything."""
    return (
        task.last_step() if isinstance(task, BuiltInTask) and type(task) in TASKS.values() else None
    )


def find_task(task: object) -> Task:
    """Turn a task's name into its object. Settings may follow, as in ``"detect:layout=yolov5"``."""
    if isinstance(task, Task):
        return task
    if isinstance(task, str) and task.partition(":")[0] in TASKS:
        name, _, settings = task.partition(":")
        return load_settings(TASKS[name], settings, name)
    raise ExportError(
        f"Unknown task {task!r}. Choose one of: {', '.join(TASKS)}, or an object such as "
        "pytorch_to_caffe.tasks.Classify()."
    )
