// A runner that the real VART loads in place of a DPU. Each buffer has a copy on the chip, so a
// missing sync gives wrong values. The tensors come in the order of their names, reversed.
#include <algorithm>
#include <cmath>
#include <deque>
#include <vart/runner_ext.hpp>
#include <xir/graph/graph.hpp>

#include "chip.h"

struct Buffer : vart::TensorBuffer {
    std::unique_ptr<xir::Tensor> owned;
    std::vector<int8_t> on_host, on_chip;
    float step;

    explicit Buffer(const xir::Op *fix)
        : TensorBuffer(xir::Tensor::create(fix->get_output_tensor()->get_name(), fix->get_output_tensor()->get_shape(), {xir::DataType::XINT, 8}).release()),
          owned(const_cast<xir::Tensor *>(get_tensor())), on_host(owned->get_element_num()), on_chip(on_host)
    {
        const int position = fix->get_attr<int>("fix_point") + (getenv("STAND_IN_MOVES_POSITIONS") != nullptr);
        owned->set_attr("fix_point", position);
        step = std::ldexp(1.0f, -position);
    }
    std::pair<uint64_t, size_t> data(const std::vector<int32_t>) override { return {uint64_t(on_host.data()), on_host.size()}; }
    void sync_for_write(uint64_t at, size_t size) override { std::copy_n(&on_host[at], size, &on_chip[at]); }
    void sync_for_read(uint64_t at, size_t size) override { std::copy_n(&on_chip[at], size, &on_host[at]); }
};

struct Runner : vart::RunnerExt {
    std::string stem;
    std::deque<Buffer> buffers;
    std::vector<vart::TensorBuffer *> inputs, outputs;

    explicit Runner(const xir::Subgraph *subgraph) : stem(subgraph->get_attr<std::string>("stem"))
    {
        std::map<std::string, const xir::Op *, std::greater<>> fixes;
        for (const auto *op : subgraph->get_ops())
            if (op->get_type() == "fix")
                fixes[op->get_name()] = op;
        for (const auto &[name, fix] : fixes)
            if (fix->get_input_op("input")->get_type() == "data")
                inputs.push_back(&buffers.emplace_back(fix));
            else if (!fix->get_fanout_num())
                outputs.push_back(&buffers.emplace_back(fix));
    }
    std::pair<uint32_t, int> execute_async(const std::vector<vart::TensorBuffer *> &given, const std::vector<vart::TensorBuffer *> &wanted) override
    {
        MUST(given == inputs && wanted == outputs);
        if (fails())
            return {0, -1};
        send_stem(stem.c_str());
        for (auto *input : inputs)
            for (const auto number : static_cast<Buffer *>(input)->on_chip)
                send_float(number * static_cast<Buffer *>(input)->step);
        return {7, 0};
    }
    int wait(int job, int) override
    {
        MUST(job == 7);
        for (auto *output : outputs)
            for (auto &number : static_cast<Buffer *>(output)->on_chip)
                number = int8_t(receive_float() / static_cast<Buffer *>(output)->step);
        return -fails();
    }
    std::vector<vart::TensorBuffer *> get_inputs() override { return inputs; }
    std::vector<vart::TensorBuffer *> get_outputs() override { return outputs; }
    std::vector<const xir::Tensor *> get_input_tensors() override { return {}; }
    std::vector<const xir::Tensor *> get_output_tensors() override { return {}; }
};

extern "C" vart::Runner *create_runner_with_attrs(const xir::Subgraph *subgraph, xir::Attrs *)
{
    return new Runner(subgraph);
}
