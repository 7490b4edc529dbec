// Runs the nets on a Xilinx DPU, through VART. Each is compiled/STEM.xmodel.
#include <cmath>
#include <cstring>
#include <fstream>
#include <memory>
#include <string>
#include <vart/runner_ext.hpp>
#include <vector>
#include <xir/attrs/attrs.hpp>
#include <xir/graph/graph.hpp>

#include "runner.h"

namespace {

struct Port {
    vart::TensorBuffer *buffer;
    board_tensor on_chip;  // the first sample of that buffer
};

struct Net {
    std::unique_ptr<xir::Graph> graph;
    std::unique_ptr<xir::Attrs> attrs;
    std::unique_ptr<vart::RunnerExt> runner;  // it uses the two above, so it goes first
    std::vector<Port> ports;
};

using Nets = std::vector<Net>;

// Our files keep a blob's name. The vendor's quantizer and front end add to it.
vart::TensorBuffer *named(const std::vector<vart::TensorBuffer *> &buffers, const std::string &name)
{
    for (const char *ending : {"", "_fixed", "_fix"})
        for (auto *buffer : buffers)
            if (buffer->get_tensor()->get_name() == name + ending)
                return buffer;
    return nullptr;
}

int add_port(board *b, const char *path, const std::vector<vart::TensorBuffer *> &buffers, board_tensor *own, Net &net)
{
    auto *buffer = named(buffers, own->name);
    if (!buffer)
        return board_fail(b, "%s has no tensor %s. Compile this folder's nets again.", path, own->name);
    const auto *tensor = buffer->get_tensor();
    const auto shape = tensor->get_shape();
    const size_t count = board_count(own) / own->shape[0];
    const bool is_turned = shape.size() == 4 && own->rank == 4 && shape[3] != own->shape[1];
    if (size_t(tensor->get_element_num() / shape[0]) != count || is_turned || tensor->get_data_type().bit_width != 8)
        return board_fail(b, "In %s, %s has another shape or type. Compile this folder's nets again.", path, own->name);
    if (!tensor->has_attr("fix_point"))
        return board_fail(b, "In %s, %s has no position.", path, own->name);

    board_tensor on_chip = *own;
    const int position = tensor->get_attr<int>("fix_point");
    const auto memory = buffer->data(std::vector<int32_t>(shape.size()));
    on_chip.type = BOARD_INT8;
    on_chip.shape[0] = 1;
    on_chip.scale = std::ldexp(1.0f, -position);
    on_chip.data = reinterpret_cast<void *>(static_cast<uintptr_t>(memory.first));
    if (own->rank == 4) {
        const size_t channels = own->shape[1], strides[] = {count, 1, own->shape[3] * channels, channels};
        std::memcpy(on_chip.strides, strides, sizeof strides);
    }
    if (memory.second < count)
        return board_fail(b, "In %s, %s does not lie in one piece.", path, own->name);
    if (own->type == BOARD_INT8 && on_chip.scale != own->scale)
        return board_fail(
            b, "In %s, %s has the position %d, and the host's code is for %d. Compile this folder's nets again.",
            path, own->name, position, -std::ilogb(own->scale));
    if (own->type == BOARD_INT8 && own->shape[0] == 1)
        own->data = on_chip.data;
    net.ports.push_back({buffer, on_chip});
    return 0;
}

int load(board *b, const board_net &described, Net &net)
{
    char path[BOARD_LONGEST_PATH];
    if (board_path(b, path, "compiled/%s.xmodel", described.stem))
        return 1;
    if (!std::ifstream(path))  // XIR would abort
        return board_fail(b, "Cannot read %s. Run compile.sh, and copy its results here.", path);
    net.graph = xir::Graph::deserialize(path);
    std::vector<const xir::Subgraph *> on_dpu;
    for (const auto *child : net.graph->get_root_subgraph()->children_topological_sort())
        if (child->has_attr("device") && child->get_attr<std::string>("device") == "DPU")
            on_dpu.push_back(child);
    if (on_dpu.size() != 1)
        return board_fail(b, "%s has %zu DPU subgraphs, and must have one. See its log.", path, on_dpu.size());
    net.attrs = xir::Attrs::create();
    net.runner = vart::RunnerExt::create_runner(on_dpu[0], net.attrs.get());
    if (!net.runner)
        return board_fail(b, "VART has no runner for %s.", path);
    const auto inputs = net.runner->get_inputs(), outputs = net.runner->get_outputs();
    if (inputs.size() != size_t(described.input_count))
        return board_fail(b, "%s takes %zu inputs, not %d.", path, inputs.size(), described.input_count);
    for (int n = 0; n < described.input_count + described.output_count; n++)
        if (add_port(b, path, n < described.input_count ? inputs : outputs, b->tensors + described.first + n, net))
            return 1;
    return 0;
}

board_tensor one_sample(board_tensor tensor, int sample)
{
    tensor.data = static_cast<char *>(tensor.data) + sample * tensor.strides[0] * board_width(tensor.type);
    tensor.shape[0] = 1;
    return tensor;
}

int execute(board *b, const board_net &described, Net &net, int sample)
{
    const board_tensor *own = b->tensors + described.first;
    for (int n = 0; n < described.input_count; n++) {
        const board_tensor given = one_sample(own[n], sample), &on_chip = net.ports[n].on_chip;
        if (given.data != on_chip.data)
            board_copy(&on_chip, &given);
        net.ports[n].buffer->sync_for_write(0, board_count(&on_chip));
    }
    const auto job = net.runner->execute_async(net.runner->get_inputs(), net.runner->get_outputs());
    if (job.second || net.runner->wait(int(job.first), -1))
        return board_fail(b, "The DPU failed on %s.", described.stem);
    for (size_t n = described.input_count; n < net.ports.size(); n++) {
        const board_tensor wanted = one_sample(own[n], sample), &on_chip = net.ports[n].on_chip;
        net.ports[n].buffer->sync_for_read(0, board_count(&on_chip));
        if (wanted.data != on_chip.data)
            board_copy(&wanted, &on_chip);
    }
    return 0;
}

// An exception must not pass through the callers, which are C.
int open_nets(board *b, const board_net *described, int net_count)
try {
    auto *nets = new Nets(net_count);
    b->runtime = nets;
    for (int n = 0; n < net_count; n++)
        if (load(b, described[n], (*nets)[n]))
            return 1;
    return 0;
} catch (const std::exception &error) {
    return board_fail(b, "VART failed: %s", error.what());
}

int run_net(board *b, const board_net *described, int number)
try {
    for (int sample = 0; sample < b->tensors[described->first].shape[0]; sample++)
        if (execute(b, *described, (*static_cast<Nets *>(b->runtime))[number], sample))
            return 1;
    return 0;
} catch (const std::exception &error) {
    return board_fail(b, "VART failed: %s", error.what());
}

void close_nets(board *b)
{
    delete static_cast<Nets *>(b->runtime);
}

}  // namespace

extern "C" const board_runner board_vart = {open_nets, run_net, close_nets, 1};
