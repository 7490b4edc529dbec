/* Runs the nets on a Rockchip NPU. Each is STEM.rknn.
 *
 * The small chips have no rknn_inputs_set, and hand over the NPU's own buffers. For those, compile
 * with -DBOARD_RKNN_NATIVE.
 */
#include "runner.h"

#include <stdlib.h>
#include <string.h>

#include "rknn_api.h"

typedef struct {
    uint32_t index;
    board_tensor on_chip; /* what the runtime is given, or gives */
    void *copy;           /* memory of ours for that, if the board's tensor has another form */
    rknn_tensor_mem *memory;
} port;

typedef struct {
    rknn_context context;
    int is_open, port_count;
    port *ports;
    rknn_input *inputs;
    rknn_output *outputs;
} net;

typedef struct {
    int count;
    net nets[];
} runtime;

static int check(board *b, int status, const char *call, const char *stem)
{
    return status < 0 && board_fail(b, "%s gave %d for %s.rknn. Build it for this chip.", call, status, stem);
}

/* Describes a map whose pixels lie in rows, `pitch` pixels apart, with their channels together. */
static board_tensor channels_last(board_tensor tensor, size_t pitch)
{
    const size_t channels = (size_t)tensor.shape[1];
    const size_t strides[] = {(size_t)tensor.shape[2] * pitch * channels, 1, pitch * channels, channels};
    if (tensor.rank == 4)
        memcpy(tensor.strides, strides, sizeof strides);
    return tensor;
}

#ifdef BOARD_RKNN_NATIVE

static const rknn_query_cmd QUERIES[] = {RKNN_QUERY_NATIVE_NHWC_OUTPUT_ATTR, RKNN_QUERY_NATIVE_INPUT_ATTR};

static int bind(board *b, net *n, port *p, board_tensor *own, rknn_tensor_attr *attr, int is_input, const char *stem)
{
    const size_t pitch = is_input && attr->w_stride ? attr->w_stride : (size_t)own->shape[3];
    p->on_chip = channels_last(*own, pitch);
    if (attr->type != RKNN_TENSOR_INT8 && own->type != BOARD_UINT8)
        return board_fail(b, "In %s.rknn, %s is not INT8. This program takes no float16.", stem, own->name);
    if (attr->size_with_stride < p->on_chip.strides[0] * (size_t)own->shape[0])
        return board_fail(b, "In %s.rknn, %s has another layout than NHWC.", stem, own->name);
    if (own->type == BOARD_UINT8) { /* the NPU then normalises */
        attr->type = RKNN_TENSOR_UINT8;
        attr->fmt = RKNN_TENSOR_NHWC;
    } else {
        p->on_chip.type = BOARD_INT8;
        p->on_chip.scale = attr->scale;
        p->on_chip.zero_point = attr->zp;
    }
    if (!(p->memory = rknn_create_mem(n->context, attr->size_with_stride)))
        return board_fail(b, "The NPU has no memory for %s of %s.rknn.", own->name, stem);
    p->on_chip.data = p->memory->virt_addr;
    if (own->type == BOARD_UINT8 && own->is_framed)
        *own = p->on_chip;
    return check(b, rknn_set_io_mem(n->context, p->memory, attr), "rknn_set_io_mem", stem);
}

static int execute(board *b, net *n, const board_net *described)
{
    return check(b, rknn_run(n->context, NULL), "rknn_run", described->stem);
}

#else

static const rknn_query_cmd QUERIES[] = {RKNN_QUERY_OUTPUT_ATTR, RKNN_QUERY_INPUT_ATTR};

/* The runtime converts. It takes four axes only as NHWC, and gives floats as NCHW. */
static int bind(board *b, net *n, port *p, board_tensor *own, rknn_tensor_attr *attr, int is_input, const char *stem)
{
    const uint32_t bytes = (uint32_t)(board_count(own) * board_width(own->type));
    p->on_chip = is_input ? channels_last(*own, (size_t)own->shape[3]) : *own;
    if (own->is_framed)
        *own = p->on_chip;
    else if (memcmp(p->on_chip.strides, own->strides, sizeof own->strides) && !(p->on_chip.data = p->copy = malloc(bytes)))
        return board_fail(b, "There is no memory for %s of %s.rknn.", own->name, stem);
    if (is_input) {
        rknn_input *input = &n->inputs[p->index];
        input->index = p->index;
        input->buf = p->on_chip.data;
        input->size = bytes;
        input->type = own->type == BOARD_UINT8 ? RKNN_TENSOR_UINT8 : RKNN_TENSOR_FLOAT32;
        input->fmt = own->rank == 4 ? RKNN_TENSOR_NHWC : attr->fmt;
    } else {
        rknn_output *output = &n->outputs[p->index];
        output->index = p->index;
        output->buf = own->data;
        output->size = bytes;
        output->want_float = output->is_prealloc = 1;
    }
    return 0;
}

static int execute(board *b, net *n, const board_net *described)
{
    const uint32_t inputs = (uint32_t)described->input_count, outputs = (uint32_t)described->output_count;
    const char *stem = described->stem;
    return check(b, rknn_inputs_set(n->context, inputs, n->inputs), "rknn_inputs_set", stem)
        || check(b, rknn_run(n->context, NULL), "rknn_run", stem)
        || check(b, rknn_outputs_get(n->context, outputs, n->outputs, NULL), "rknn_outputs_get", stem)
        || check(b, rknn_outputs_release(n->context, outputs, n->outputs), "rknn_outputs_release", stem);
}

#endif

/* Finds a blob among the inputs or the outputs. Where there is only one, its name does not matter. */
static int find(board *b, net *n, int is_input, uint32_t count, const board_tensor *own, rknn_tensor_attr *attr, const char *stem)
{
    for (uint32_t index = 0; index < count; index++) {
        memset(attr, 0, sizeof *attr);
        attr->index = index;
        if (check(b, rknn_query(n->context, QUERIES[is_input], attr, sizeof *attr), "rknn_query", stem))
            return 1;
        if (count > 1 && strncmp(attr->name, own->name, sizeof attr->name))
            continue;
        return attr->n_elems != board_count(own)
            && board_fail(b, "In %s.rknn, %s has another size. Build this folder's nets again.", stem, own->name);
    }
    return board_fail(b, "%s.rknn has no tensor %s. Build this folder's nets again.", stem, own->name);
}

static int load(board *b, const board_net *described, net *n)
{
    char path[BOARD_LONGEST_PATH];
    const char *stem = described->stem;
    rknn_input_output_num counts = {0, 0};
    if (board_path(b, path, "%s.rknn", stem) || check(b, rknn_init(&n->context, path, 0, 0, NULL), "rknn_init", stem))
        return 1;
    n->is_open = 1;
    if (check(b, rknn_query(n->context, RKNN_QUERY_IN_OUT_NUM, &counts, sizeof counts), "rknn_query", stem))
        return 1;
    if (counts.n_input != (uint32_t)described->input_count || counts.n_output != (uint32_t)described->output_count)
        return board_fail(b, "%s has other inputs or outputs. Build this folder's nets again.", path);
    n->ports = calloc(counts.n_input + counts.n_output, sizeof *n->ports);
    n->inputs = calloc(counts.n_input, sizeof *n->inputs);
    n->outputs = calloc(counts.n_output, sizeof *n->outputs);
    if (!n->ports || !n->inputs || !n->outputs)
        return board_fail(b, "There is no memory for the nets.");
    n->port_count = described->input_count + described->output_count;
    for (int number = 0; number < n->port_count; number++) {
        board_tensor *own = b->tensors + described->first + number;
        const int is_input = number < described->input_count;
        rknn_tensor_attr attr;
        if (find(b, n, is_input, is_input ? counts.n_input : counts.n_output, own, &attr, stem))
            return 1;
        n->ports[number].index = attr.index;
        if (bind(b, n, &n->ports[number], own, &attr, is_input, stem))
            return 1;
    }
    return 0;
}

static int open_nets(board *b, const board_net *described, int net_count)
{
    runtime *r = b->runtime = calloc(1, sizeof *r + (size_t)net_count * sizeof(net));
    if (!r)
        return board_fail(b, "There is no memory for the nets.");
    r->count = net_count;
    for (int n = 0; n < net_count; n++)
        if (load(b, &described[n], &r->nets[n]))
            return 1;
    return 0;
}

static int run_net(board *b, const board_net *described, int number)
{
    net *n = &((runtime *)b->runtime)->nets[number];
    const board_tensor *own = b->tensors + described->first;
    for (int k = 0; k < described->input_count; k++)
        if (own[k].data != n->ports[k].on_chip.data)
            board_copy(&n->ports[k].on_chip, &own[k]);
    if (execute(b, n, described))
        return 1;
    for (int k = described->input_count; k < n->port_count; k++)
        if (own[k].data != n->ports[k].on_chip.data)
            board_copy(&own[k], &n->ports[k].on_chip);
    return 0;
}

static void close_nets(board *b)
{
    runtime *r = b->runtime;
    for (int number = 0; r && number < r->count; number++) {
        net *n = &r->nets[number];
        for (int k = 0; k < n->port_count; k++) {
            if (n->ports[k].memory)
                rknn_destroy_mem(n->context, n->ports[k].memory);
            free(n->ports[k].copy);
        }
        if (n->is_open)
            rknn_destroy(n->context);
        free(n->ports);
        free(n->inputs);
        free(n->outputs);
    }
    free(r);
}

extern const board_runner board_rknn;
const board_runner board_rknn = {open_nets, run_net, close_nets, 0};
