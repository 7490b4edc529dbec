"""No module imports itself through others, even late or only for types.

``lint-imports`` orders the folders and the files in each. It does not see a circle that runs
through a folder's own ``__init__.py``.
"""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_circle_of_imports():
    graph = grimp.build_graph("pytorch_to_caffe", "caffe_proto", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a circle raises CycleError
    assert order.index("pytorch_to_caffe.runtimes") < order.index("pytorch_to_caffe.cli")
