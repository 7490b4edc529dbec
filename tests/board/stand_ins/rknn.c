/* Stands in for Rockchip's two runtimes. A .rknn file here is text, as a .wk file is in nnie.c. */
#include "chip.h"
#include "rknn_api.h"

#include <math.h>

enum { FAILURE = -1, PIXELS = 1, ZERO_POINT = -5 };
static const float STEP = 1.0f / 64;

typedef struct {
    char name[64];
    int kind, type;
    uint32_t channels, height, width, pitch;
    void *data;
} tensor;

typedef struct {
    char stem[64];
    uint32_t inputs, outputs;
    tensor tensors[32];
    int stage, memories; /* stage: 1 has its inputs, 2 has run, 3 lent its outputs */
} net;

static int held;

__attribute__((destructor)) static void at_end(void) { MUST(held == 0); }

int rknn_init(rknn_context *context, void *path, uint32_t size, uint32_t flags, void *more)
{
    MUST(!size && !flags && !more);
    FILE *file = fails() ? NULL : fopen(path, "r");
    if (!file)
        return FAILURE;
    net *n = calloc(1, sizeof *n);
    MUST(fscanf(file, "%63s %*d %u %u", n->stem, &n->inputs, &n->outputs) == 3);
    for (tensor *t = n->tensors; t < n->tensors + n->inputs + n->outputs; t->pitch = t->width, t++)
        MUST(fscanf(file, "%63s %d %u %u %u", t->name, &t->kind, &t->channels, &t->height, &t->width) == 5);
    fclose(file);
    *context = (uintptr_t)n;
    return held++, 0;
}

int rknn_destroy(rknn_context context)
{
    MUST(!((net *)context)->memories);
    free((net *)context);
    return held--, 0;
}

int rknn_query(rknn_context context, rknn_query_cmd what, void *answer, uint32_t size)
{
    net *n = (net *)context;
    if (fails())
        return FAILURE;
    if (what == RKNN_QUERY_IN_OUT_NUM)
        return *(rknn_input_output_num *)answer = (rknn_input_output_num){n->inputs, n->outputs}, 0;
    rknn_tensor_attr *attr = answer;
    const int is_input = what == RKNN_QUERY_INPUT_ATTR || what == RKNN_QUERY_NATIVE_INPUT_ATTR;
    MUST(size == sizeof *attr && attr->index < (is_input ? n->inputs : n->outputs));
    tensor *t = &n->tensors[attr->index + (is_input ? 0 : n->inputs)];
    if (what == RKNN_QUERY_NATIVE_INPUT_ATTR)
        attr->w_stride = t->pitch = (t->width + 15) / 16 * 16;
    strcpy(attr->name, t->name);
    attr->n_elems = t->channels * t->height * t->width;
    attr->size_with_stride = t->channels * t->height * t->pitch;
    attr->type = RKNN_TENSOR_INT8;
    attr->scale = STEP;
    attr->zp = ZERO_POINT;
    return 0;
}

/* Gives the place in NHWC of an element that is counted in NCHW. */
static size_t place(const tensor *t, size_t n)
{
    return (n / t->width % t->height * t->pitch + n % t->width) * t->channels + n / t->width / t->height;
}

static void send_inputs(const net *n)
{
    send_stem(n->stem);
    for (const tensor *t = n->tensors; t < n->tensors + n->inputs; t++) {
        MUST(t->data && (t->kind == PIXELS) == (t->type == RKNN_TENSOR_UINT8));
        for (size_t k = 0; k < t->channels * t->height * t->width; k++)
            if (t->type == RKNN_TENSOR_INT8)
                send_float((((int8_t *)t->data)[place(t, k)] - ZERO_POINT) * STEP);
            else
                send_float(t->kind == PIXELS ? ((uint8_t *)t->data)[place(t, k)] : ((float *)t->data)[place(t, k)]);
    }
}

int rknn_destroy_mem(rknn_context context, rknn_tensor_mem *memory)
{
    free(memory->virt_addr);
    free(memory);
    return ((net *)context)->memories--, 0;
}

#ifdef BOARD_RKNN_NATIVE

rknn_tensor_mem *rknn_create_mem(rknn_context context, uint32_t size)
{
    if (fails())
        return NULL;
    rknn_tensor_mem *memory = malloc(sizeof *memory);
    *memory = (rknn_tensor_mem){calloc(1, size), size};
    return ((net *)context)->memories++, memory;
}

int rknn_set_io_mem(rknn_context context, rknn_tensor_mem *memory, rknn_tensor_attr *attr)
{
    tensor *t = ((net *)context)->tensors;
    while (strcmp(t->name, attr->name))
        t++;
    MUST(memory->size >= attr->size_with_stride && (t->kind != PIXELS || attr->fmt == RKNN_TENSOR_NHWC));
    t->data = memory->virt_addr;
    t->type = attr->type;
    return fails() ? FAILURE : 0;
}

int rknn_run(rknn_context context, void *more)
{
    const net *n = (net *)context;
    if (fails() || more)
        return FAILURE;
    send_inputs(n);
    for (const tensor *t = n->tensors + n->inputs; t < n->tensors + n->inputs + n->outputs; t++)
        for (size_t k = 0; k < t->channels * t->height * t->width; k++)
            ((int8_t *)t->data)[place(t, k)] = (int8_t)fmax(-128, fmin(127, rint(receive_float() / STEP) + ZERO_POINT));
    return 0;
}

#else

int rknn_inputs_set(rknn_context context, uint32_t count, rknn_input *inputs)
{
    net *n = (net *)context;
    MUST(n->stage == 0 && count == n->inputs);
    for (rknn_input *input = inputs; input < inputs + count; input++) {
        tensor *t = &n->tensors[input->index];
        MUST(!input->pass_through && input->fmt == RKNN_TENSOR_NHWC);
        MUST(input->size == t->channels * t->height * t->width * (input->type == RKNN_TENSOR_UINT8 ? 1 : 4));
        t->data = input->buf;
        t->type = input->type;
    }
    return fails() ? FAILURE : (n->stage = 1, 0);
}

int rknn_run(rknn_context context, void *more)
{
    net *n = (net *)context;
    MUST(n->stage == 1 && !more);
    return fails() ? FAILURE : (send_inputs(n), n->stage = 2, 0);
}

int rknn_outputs_get(rknn_context context, uint32_t count, rknn_output *outputs, void *more)
{
    net *n = (net *)context;
    MUST(n->stage == 2 && count == n->outputs && !more);
    for (uint32_t index = 0; index < count; index++) {
        const tensor *t = &n->tensors[n->inputs + index];
        const rknn_output *output = &outputs[index];
        MUST(output->index == index && output->want_float && output->is_prealloc);
        MUST(output->size == 4 * t->channels * t->height * t->width);
        for (size_t k = 0; k < output->size / 4; k++)
            ((float *)output->buf)[k] = receive_float();
    }
    return fails() ? FAILURE : (n->stage = 3, 0);
}

int rknn_outputs_release(rknn_context context, uint32_t count, rknn_output *outputs)
{
    net *n = (net *)context;
    MUST(n->stage == 3 && count == n->outputs && outputs);
    return n->stage = 0;
}

#endif
