// Runs a quantised .xmodel in a runner of VART.
//
//     run_xmodel LIBRARY XMODEL TENSOR...
//
// Name each input and output. The first is the file 0.bin in the working folder, and so on.
#include <dlfcn.h>

#include <fstream>
#include <iostream>
#include <map>
#include <vart/runner_ext.hpp>
#include <xir/graph/graph.hpp>

// A runner reads its inputs from outside its subgraph, so the data ops must stay out of it.
static xir::Subgraph* all_but_data(xir::Graph* graph) {
  auto root = graph->get_root_subgraph();
  root->create_children();
  std::set<xir::Subgraph*> others;
  for (auto child : root->get_children())
    if ((*child->get_ops().begin())->get_type() != "data") others.insert(child);
  return root->merge_children(others);
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  if (!library) return std::cerr << dlerror() << "\n", 1;
  using Create = vart::Runner* (*)(const xir::Subgraph*, xir::Attrs*);
  auto create = reinterpret_cast<Create>(dlsym(library, "create_runner_with_attrs"));
  auto graph = xir::Graph::deserialize(argv[2]);
  auto attrs = xir::Attrs::create();
  auto runner = dynamic_cast<vart::RunnerExt*>(create(all_but_data(graph.get()), attrs.get()));

  std::map<std::string, std::string> paths;
  for (int n = 3; n < argc; n++) paths[argv[n]] = std::to_string(n - 3) + ".bin";
  auto transfer = [&](vart::TensorBuffer* buffer, bool reads) {
    auto tensor = buffer->get_tensor();
    auto start = buffer->data(std::vector<int>(tensor->get_shape().size())).first;
    auto bytes = reinterpret_cast<char*>(start);
    auto path = paths.at(tensor->get_name());
    if (reads) std::ifstream(path).read(bytes, tensor->get_data_size());
    else std::ofstream(path).write(bytes, tensor->get_data_size());
  };
  auto inputs = runner->get_inputs(), outputs = runner->get_outputs();
  for (auto buffer : inputs) transfer(buffer, true);
  runner->wait(runner->execute_async(inputs, outputs).first, -1);
  for (auto buffer : outputs) transfer(buffer, false);
}
