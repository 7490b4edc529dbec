/* Lays out a board's memory, and runs its steps. See board.h. */
#include "model.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int board_fail(board *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(b->error, sizeof b->error, format, arguments);
    va_end(arguments);
    return 1;
}

int board_path(board *b, char path[BOARD_LONGEST_PATH], const char *format, const char *stem)
{
    const int start = snprintf(path, BOARD_LONGEST_PATH, "%s/", b->folder);
    if (start + strlen(format) + strlen(stem) >= BOARD_LONGEST_PATH)
        return board_fail(b, "The folder's path is too long.");
    snprintf(path + start, (size_t)(BOARD_LONGEST_PATH - start), format, stem);
    return 0;
}

int board_read(board *b, const char *name, void *into, size_t bytes)
{
    char path[BOARD_LONGEST_PATH];
    if (board_path(b, path, "%s", name))
        return 1;
    FILE *file = fopen(path, "rb");
    if (!file)
        return board_fail(b, "Cannot read %s: %s. Copy the whole folder.", path, strerror(errno));
    const int fits = fread(into, 1, bytes, file) == bytes && fgetc(file) == EOF;
    fclose(file);
    return fits ? 0 : board_fail(b, "%s is cut short, or is another deployment's.", path);
}

size_t board_count(const board_tensor *tensor)
{
    const int *shape = tensor->shape;
    return (size_t)shape[0] * (size_t)shape[1] * (size_t)shape[2] * (size_t)shape[3];
}

size_t board_width(board_type type)
{
    return type == BOARD_INT32 || type == BOARD_FLOAT32 ? 4 : 1;
}

static float read_number(const board_tensor *tensor, size_t at)
{
    switch (tensor->type) {
    case BOARD_INT8: return ((const int8_t *)tensor->data)[at];
    case BOARD_INT32: return (float)((const int32_t *)tensor->data)[at];
    case BOARD_FLOAT32: return ((const float *)tensor->data)[at];
    default: return ((const uint8_t *)tensor->data)[at];
    }
}

static double whole(float x, double low, double high)
{
    const double rounded = floor(x + 0.5);
    return isnan(x) ? 0 : rounded < low ? low : rounded > high ? high : rounded;
}

static void write_number(const board_tensor *tensor, size_t at, float x)
{
    switch (tensor->type) {
    case BOARD_INT8: ((int8_t *)tensor->data)[at] = (int8_t)whole(x, INT8_MIN, INT8_MAX); break;
    case BOARD_INT32: ((int32_t *)tensor->data)[at] = (int32_t)whole(x, INT32_MIN, INT32_MAX); break;
    case BOARD_FLOAT32: ((float *)tensor->data)[at] = x; break;
    default: ((uint8_t *)tensor->data)[at] = (uint8_t)whole(x, 0, UINT8_MAX);
    }
}

void board_copy(const board_tensor *to, const board_tensor *from)
{
    const size_t *a = to->strides, *z = from->strides;
    const float factor = from->scale / to->scale;
    for (size_t n = 0; n < (size_t)to->shape[0]; n++)
        for (size_t c = 0; c < (size_t)to->shape[1]; c++)
            for (size_t y = 0; y < (size_t)to->shape[2]; y++)
                for (size_t x = 0; x < (size_t)to->shape[3]; x++) {
                    const float number = read_number(from, n * z[0] + c * z[1] + y * z[2] + x * z[3]);
                    const float moved = (number - (float)from->zero_point) * factor;
                    write_number(to, n * a[0] + c * a[1] + y * a[2] + x * a[3], moved + (float)to->zero_point);
                }
}

static void *take(char *memory, size_t *used, size_t bytes)
{
    const size_t start = *used;
    *used += (bytes + 15) / 16 * 16;
    return memory ? memory + start : NULL;
}

/* Shares out the memory. With NULL, it only counts. */
static size_t lay_out(board *b, const board_model *model, char *memory)
{
    size_t used = 0, arena = model->arena_floats * sizeof(float);
    b->tensors = take(memory, &used, (size_t)model->tensor_count * sizeof(board_tensor));
    for (int n = 0; n < model->tensor_count; n++) {
        board_tensor tensor = model->tensors[n];
        tensor.data = take(memory, &used, board_count(&tensor) * board_width(tensor.type));
        if (memory)
            b->tensors[n] = tensor;
        if (tensor.is_framed && board_frame_bytes(&tensor) > arena)
            arena = board_frame_bytes(&tensor);
    }
    b->constants = take(memory, &used, model->constant_bytes);
    b->arena = take(memory, &used, arena);
    b->results = take(memory, &used, board_result_bytes(&model->ending));
    return used;
}

size_t board_memory(const board_model *model)
{
    board unused;
    return lay_out(&unused, model, NULL);
}

static int frames_of(const board_model *model, int input)
{
    return model->inputs[input].is_image ? model->tensors[model->inputs[input].tensor].shape[0] : 1;
}

int board_open(
    board *b, const board_model *model, const board_runner *runner, const char *folder,
    void *memory, size_t bytes)
{
    memset(b, 0, sizeof *b);
    if (!memory || bytes < board_memory(model) || (uintptr_t)memory % sizeof(double))
        return board_fail(b, "board_open needs %zu bytes from malloc.", board_memory(model));
    b->model = model;
    b->folder = folder;
    b->most = model->ending.most;
    b->result_count = model->ending.samples;
    for (int n = 0; n < model->input_count; n++)
        b->frame_count += frames_of(model, n);
    for (int n = 0; n < model->carry_count; n++)
        b->state_bytes += board_count(&model->tensors[model->carries[n].input]) * sizeof(float);
    lay_out(b, model, memory);
    if (board_read(b, "board/model.bin", b->constants, model->constant_bytes))
        return 1;
    b->runner = runner;
    if (!runner->open(b, model->nets, model->net_count))
        return 0;
    board_close(b);
    return 1;
}

void board_close(board *b)
{
    if (b->runner)
        b->runner->close(b);
    b->runner = NULL;
}

void board_reset(const board *b, board_state *state)
{
    if (b->state_bytes)
        memset(state, 0, b->state_bytes);
}

/* Copies the state into the inputs that take it, or out of the outputs that give it. */
static void carry(board *b, board_state *state, int is_inward)
{
    char *part = (char *)state;
    for (int n = 0; n < b->model->carry_count; n++) {
        const board_carry *ends = &b->model->carries[n];
        const size_t bytes = board_count(&b->tensors[ends->input]) * sizeof(float);
        if (is_inward)
            memcpy(b->tensors[ends->input].data, part, bytes);
        else
            memcpy(part, b->tensors[ends->output].data, bytes);
        part += bytes;
    }
}

static int take_frame(board *b, const board_input *input, int sample, const board_frame *frame)
{
    const board_tensor *tensor = &b->tensors[input->tensor];
    if (!input->is_image) {
        const size_t bytes = board_count(tensor) * sizeof(float);
        if (frame->format != BOARD_FLOATS || !frame->data || frame->bytes != bytes)
            return board_fail(
                b, "The input %s is no 8-bit image. It takes %zu floats, as BOARD_FLOATS.",
                tensor->name, board_count(tensor));
        memcpy(tensor->data, frame->data, bytes);
        return 0;
    }
    if (board_check_frame(b, frame))
        return 1;
    board_write_frame(input, tensor, sample, frame, board_place(input, tensor, frame), b->arena);
    return 0;
}

int board_run_step(board *b, int number)
{
    const board_step *step = &b->model->steps[number];
    if (step->work && step->work(b->tensors, b->constants, b->arena))
        return board_fail(b, "In %s, an index from the input lies outside its table.", step->name);
    return step->net < 0 ? 0 : b->runner->run(b, &b->model->nets[step->net], step->net);
}

int board_run(board *b, board_state *state, const board_frame *frames, board_results *results)
{
    if (!b->runner)
        return board_fail(b, "The board is not open.");
    if (b->state_bytes && !state)
        return board_fail(b, "The model has a state. Give one, and start it with board_reset.");
    const board_model *model = b->model;
    const board_input *image = NULL;
    const board_frame *frame = frames, *images = NULL;
    for (int n = 0; n < model->input_count; n++) {
        if (!image && model->inputs[n].is_image && frames_of(model, n) >= b->result_count)
            image = &model->inputs[n], images = frame;
        for (int sample = 0; sample < frames_of(model, n); sample++)
            if (take_frame(b, &model->inputs[n], sample, frame++))
                return 1;
    }
    carry(b, state, 1);
    for (int n = 0; n < model->step_count; n++)
        if (board_run_step(b, n))
            return 1;
    carry(b, state, 0);
    for (int sample = 0; sample < b->result_count; sample++) {
        board_placement placement = {0, 0, 0, 0};
        if (image)
            placement = board_place(image, &b->tensors[image->tensor], &images[sample]);
        board_find_results(b, sample, image, placement, image ? &images[sample] : NULL, &results[sample]);
    }
    return 0;
}
