/* Runs the nets on a PC, in the DPU's own arithmetic. Written by pytorch_to_caffe.
 *
 * Sums of products are integers. All else is in double, which holds each result exactly, so that
 * it is rounded only once.
 */
#include "runner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifndef BOARD_PC
#define BOARD_PC board_pc
#endif

/* One sample of a blob, as int8 in NHWC. */
typedef struct {
    size_t at; /* in the arena */
    int height, width, channels, position;
} map;

typedef enum {
    CONVOLUTION, DEPTHWISE, MAXIMUM, AVERAGE, SUM, PRODUCT, HARD_SIGMOID, NEAREST, BILINEAR,
    TILING, COPY
} kind;

typedef enum { NONE, RELU, RELU6, LEAKY } activation;

typedef struct {
    kind kind;
    activation activation;
    int input_count;
    const map *inputs;
    map output;
    int kernel[2], stride[2], pad[2], dilation[2];
    int is_transposed;
    size_t weights, biases; /* in pc.bin. Weights are OHWI, or HWC if depthwise */
    int weight_position, bias_position;
    double factor;          /* of an average: what the chip's division is off by */
    int corner[3];          /* where a copy goes in its output */
} layer;

typedef struct {
    int layer_count;
    const layer *layers;
    const map *ports;
} net_layers;

/* TABLES */

typedef struct {
    int32_t sums[MOST_CHANNELS];
    int16_t window[MOST_COLUMNS];
    int8_t weights[WEIGHT_BYTES + 1], arena[ARENA_BYTES];
} memory;

static double step(int position)
{
    return ldexp(1, -position);
}

/* Applies the activation, and rounds a half up. */
static inline int8_t finish(const layer *l, double x, double steps)
{
    if (x < 0 && l->activation != NONE)
        x = l->activation == LEAKY ? x * (26.0 / 256) : 0;
    if (x > 6 && l->activation == RELU6)
        x = 6;
    x = x * steps + 0.5;
    x = x < INT8_MIN ? INT8_MIN : x > INT8_MAX ? INT8_MAX : x;
    return (int8_t)((int)x - ((int)x > x));
}

static const int8_t *pixel(const memory *m, const map *x, int row, int column)
{
    return m->arena + x->at + ((size_t)row * (size_t)x->width + (size_t)column) * (size_t)x->channels;
}

/* Finds the row or the column that a tap reads. It gives -1 for padding. */
static int tap(const layer *l, int axis, int at, int number)
{
    const int size = axis ? l->inputs->width : l->inputs->height, reach = number * l->dilation[axis];
    int found = at * l->stride[axis] - l->pad[axis] + reach;
    if (l->is_transposed) {
        found = at + l->pad[axis] - reach;
        found = found < 0 || found % l->stride[axis] ? -1 : found / l->stride[axis];
    }
    return found < 0 || found >= size ? -1 : found;
}

/* Gives the pixel under one tap of a window, or NULL. */
static const int8_t *under(const memory *m, const layer *l, int y, int x, int number)
{
    const int row = tap(l, 0, y, number / l->kernel[1]), column = tap(l, 1, x, number % l->kernel[1]);
    return row < 0 || column < 0 ? NULL : pixel(m, l->inputs, row, column);
}

static int32_t dot(const int16_t *restrict a, const int8_t *restrict b, int count)
{
    int32_t sum = 0;
    for (int n = 0; n < count; n++)
        sum += a[n] * b[n];
    return sum;
}

static void add_products(int32_t *restrict sums, const int8_t *restrict a, const int8_t *restrict b, int count)
{
    for (int n = 0; n < count; n++)
        sums[n] += a[n] * b[n];
}

/* Fills m->sums for one pixel of a layer that has a window. */
static void slide(memory *m, const layer *l, int y, int x)
{
    const int channels = l->inputs->channels, taps = l->kernel[0] * l->kernel[1];
    const int8_t *weights = m->weights + l->weights;
    for (int c = 0; c < l->output.channels; c++)
        m->sums[c] = l->kind == MAXIMUM ? INT8_MIN : 0;
    for (int n = 0; n < taps; n++) {
        const int8_t *in = under(m, l, y, x, n);
        if (l->kind == CONVOLUTION)
            for (int c = 0; c < channels; c++)
                m->window[n * channels + c] = in ? in[c] : 0;
        else if (in && l->kind == DEPTHWISE)
            add_products(m->sums, in, weights + n * channels, channels);
        else
            for (int c = 0; in && c < channels; c++)
                m->sums[c] = l->kind == AVERAGE ? m->sums[c] + in[c] : in[c] > m->sums[c] ? in[c] : m->sums[c];
    }
    for (int c = 0; l->kind == CONVOLUTION && c < l->output.channels; c++)
        m->sums[c] = dot(m->window, weights + (size_t)c * (size_t)(taps * channels), taps * channels);
}

/* An average counts its padding, but not what overhangs that. */
static double area(const layer *l, int y, int x)
{
    return fmin(l->inputs->height + 2 * l->pad[0] - y * l->stride[0], l->kernel[0])
        * fmin(l->inputs->width + 2 * l->pad[1] - x * l->stride[1], l->kernel[1]);
}

static double blended(const memory *m, const layer *l, int y, int x, int c)
{
    const map *in = l->inputs;
    const double down = fmax((y + 0.5) * in->height / l->output.height - 0.5, 0);
    const double across = fmax((x + 0.5) * in->width / l->output.width - 0.5, 0);
    double sum = 0;
    for (int n = 0; n < 4; n++) {
        const int row = (int)down + n / 2, column = (int)across + n % 2;
        const int8_t *near = pixel(m, in, row - (row == in->height), column - (column == in->width));
        sum += near[c] * (1 - fabs(down - row)) * (1 - fabs(across - column));
    }
    return sum;
}

/* Computes one element of a layer that has no window. units has the step of each input. */
static double element(const memory *m, const layer *l, int y, int x, int c, const double *units)
{
    const map *in = l->inputs, *out = &l->output;
    const int cell = out->height / in->height;
    double sum = 0, kept = 0;
    switch (l->kind) {
    case SUM: /* the chip keeps two bits below the step of its coarsest input */
        for (int n = 0; n < l->input_count; n++)
            kept = fmax(kept, units[n] / 4);
        for (int n = 0; n < l->input_count; n++)
            sum += floor(pixel(m, &in[n], y, x)[c] * units[n] / kept) * kept;
        return sum;
    case PRODUCT:
        return pixel(m, in, y, x)[c] * pixel(m, &in[1], y % in[1].height, x % in[1].width)[c] * units[0] * units[1];
    case HARD_SIGMOID:
        return fmin(fmax(pixel(m, in, y, x)[c] * units[0] + 3, 0), 6) * (2731.0 / 16384);
    case NEAREST:
        return pixel(m, in, y / cell, x / (out->width / in->width))[c] * units[0];
    case BILINEAR:
        return blended(m, l, y, x, c) * units[0];
    case TILING:
        return pixel(m, in, y / cell, x / cell)[(y % cell * cell + x % cell) * out->channels + c] * units[0];
    default:
        return pixel(m, in, y, x)[c] * units[0];
    }
}

static void run_layer(memory *m, const layer *l)
{
    const map *extent = l->kind == COPY ? l->inputs : &l->output;
    const int is_weighted = l->kind <= DEPTHWISE, has_window = l->kind <= AVERAGE;
    const double steps = step(-l->output.position), of_bias = step(l->bias_position);
    const double of_sum = step(l->inputs->position + l->weight_position);
    double units[MOST_INPUTS] = {0};
    for (int n = 0; n < l->input_count; n++)
        units[n] = step(l->inputs[n].position);
    for (int y = 0; y < extent->height; y++)
        for (int x = 0; x < extent->width; x++) {
            int8_t *out = (int8_t *)pixel(m, &l->output, y + l->corner[0], x + l->corner[1]) + l->corner[2];
            const double unit = l->kind == AVERAGE ? of_sum * (l->factor / area(l, y, x)) : of_sum;
            if (has_window)
                slide(m, l, y, x);
            for (int c = 0; c < extent->channels; c++) {
                const double bias = is_weighted ? m->weights[l->biases + (size_t)c] * of_bias : 0;
                out[c] = finish(l, has_window ? m->sums[c] * unit + bias : element(m, l, y, x, c, units), steps);
            }
        }
}

static int open_nets(board *b, const board_net *nets, int net_count)
{
    memory *m = b->runtime = malloc(sizeof *m);
    (void)nets, (void)net_count;
    if (!m)
        return board_fail(b, "There is no memory for the nets.");
    return board_read(b, "board/pc.bin", m->weights, WEIGHT_BYTES);
}

static int run_net(board *b, const board_net *net, int number)
{
    memory *m = b->runtime;
    const board_tensor *tensors = b->tensors + net->first;
    const size_t batch = (size_t)tensors->shape[0];
    for (size_t sample = 0; sample < batch; sample++)
        for (int n = 0; n < net->input_count + net->output_count; n++) {
            const size_t bytes = board_count(&tensors[n]) / batch;
            int8_t *own = m->arena + NETS[number].ports[n].at, *given = (int8_t *)tensors[n].data + sample * bytes;
            for (int k = 0; n == net->input_count && k < NETS[number].layer_count; k++)
                run_layer(m, &NETS[number].layers[k]);
            memcpy(n < net->input_count ? own : given, n < net->input_count ? given : own, bytes);
        }
    return 0;
}

static void close_nets(board *b)
{
    free(b->runtime);
}

extern const board_runner BOARD_PC;
const board_runner BOARD_PC = {open_nets, run_net, close_nets, 1};
