// Stands in for the closed compiler. The real XIR loads the file and infers each shape again. All
// but the inputs then becomes one subgraph for the DPU, which the library in STAND_IN_RUNNER runs.
#include <iostream>
#include <xir/graph/graph.hpp>

int main(int argc, char **argv)
{
    std::map<std::string, std::string> flags;
    for (int n = 1; n + 1 < argc; n += 2)
        flags[argv[n]] = argv[n + 1];
    auto graph = xir::Graph::deserialize(flags.at("--xmodel"));
    for (auto *op : graph->topological_sort()) {
        const auto stated = op->get_output_tensor()->get_shape();
        op->shape_infer();
        if (op->get_output_tensor()->get_shape() != stated)
            return std::cerr << op->get_name() << " has another shape\n", 1;
    }
    auto *root = graph->get_root_subgraph();
    root->create_children();
    std::set<xir::Subgraph *> computing;
    for (auto *child : root->get_children())
        if ((*child->get_ops().begin())->get_type() != "data")
            computing.insert(child);
    auto *dpu = root->merge_children(computing);
    dpu->set_attr<std::string>("device", "DPU");
    dpu->set_attr<std::string>("stem", flags.at("--net_name"));
    dpu->set_attr<std::map<std::string, std::string>>("runner", {{"run", getenv("STAND_IN_RUNNER")}});
    graph->serialize(flags.at("--output_dir") + "/" + flags.at("--net_name") + ".xmodel");
    std::cout << "Total device subgraph number 3, DPU subgraph number 1\n";
}
