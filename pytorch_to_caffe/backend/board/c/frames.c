/* Takes a camera's frame to the input's size and numbers, row by row.
 *
 * It resizes as the calibration images were resized: with a filter that widens as the image
 * shrinks, in two passes of 8 bits. For video that would be slow. So a large frame is
 * shrunk down its columns first, in finer steps, which differs by at most one level.
 */
#include "model.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK = 8,                             /* weights come in whole blocks, for vectors */
    MOST_TAPS = 6 * BOARD_LONGEST_SIDE + 2 * BLOCK,
    PITCH = BOARD_LONGEST_SIDE + 4 * BLOCK,
    CACHE_BYTES = 8 * 3 * PITCH,
    MOST_CACHED = 64,                      /* rows */
    VIDEO_PIXELS = 1 << 20,
    EXACT_BITS = 22, COLUMN_BITS = 15, ROW_BITS = 14, FINE_BITS = 7, COLOUR_BITS = 20
};

/* The weights of one output pixel. */
typedef struct {
    int first, count;
} span;

typedef struct {
    const board_frame *frame;
    int planes, width;     /* of what is resized: 1 or 3, and the pixels of a row that are seen */
    int left, right;       /* the frame's columns that those need */
    int is_quick, is_down_first, taps;
    size_t pitch;          /* of one plane of a cached row */
    int capacity, cached[MOST_CACHED], chroma_row;
    span *spans;
    int32_t *weights, *down, *sums, *chroma;
    int16_t *short_weights, *fine;
    uint8_t *colours, *cache, *row;
} resizer;

static size_t lay_out(resizer *r, size_t width, char *work)
{
    size_t used = 0;
#define TAKE(field, count) \
    (r->field = work ? (void *)(work + used) : NULL, used += ((count) * sizeof *r->field + 63) / 64 * 64)
    TAKE(spans, width);
    TAKE(weights, MOST_TAPS + 2 * BLOCK * width);
    TAKE(short_weights, MOST_TAPS + 2 * BLOCK * width);
    TAKE(down, MOST_TAPS);
    TAKE(sums, 3 * (PITCH + width));
    TAKE(fine, 5 * PITCH);
    TAKE(chroma, 3 * PITCH);
    TAKE(colours, 3 * PITCH);
    TAKE(cache, CACHE_BYTES + 3 * (width + BLOCK));
    TAKE(row, 3 * (width + BLOCK));
#undef TAKE
    return used;
}

size_t board_frame_bytes(const board_tensor *tensor)
{
    resizer unused;
    return lay_out(&unused, (size_t)tensor->shape[3], NULL);
}

static int is_yuv(const board_frame *frame)
{
    return frame->format == BOARD_NV12 || frame->format == BOARD_NV21;
}

static size_t row_bytes(const board_frame *frame)
{
    return (size_t)frame->width * (frame->format <= BOARD_BGR ? 3 : 1);
}

static size_t stride_of(const board_frame *frame)
{
    return frame->stride ? frame->stride : row_bytes(frame);
}

static const uint8_t *chroma_row(const board_frame *frame, int y)
{
    const uint8_t *after = (const uint8_t *)frame->data + stride_of(frame) * (size_t)frame->height;
    return (frame->chroma ? (const uint8_t *)frame->chroma : after) + stride_of(frame) * (size_t)(y / 2);
}

int board_check_frame(board *b, const board_frame *frame)
{
    const int width = frame->width, height = frame->height;
    if ((unsigned)frame->format > BOARD_NV21 || !frame->data)
        return board_fail(b, "The input is an image. Give a frame in RGB, BGR, grey, NV12 or NV21.");
    if (width < 1 || height < 1 || width > BOARD_LONGEST_SIDE || height > BOARD_LONGEST_SIDE)
        return board_fail(
            b, "The frame is %dx%d. A side has 1 to %d pixels.", width, height, BOARD_LONGEST_SIDE);
    if (is_yuv(frame) && (width % 2 || height % 2))
        return board_fail(b, "The frame is %dx%d. In NV12 and NV21 both are even.", width, height);
    if (stride_of(frame) < row_bytes(frame))
        return board_fail(
            b, "The frame's stride is %zu bytes, and a row needs %zu.", frame->stride, row_bytes(frame));
    const size_t rows = (size_t)(is_yuv(frame) && !frame->chroma ? height / 2 * 3 : height);
    if (frame->bytes < row_bytes(frame) || (frame->bytes - row_bytes(frame)) / stride_of(frame) < rows - 1)
        return board_fail(
            b, "The frame is cut short: %zu bytes are too few for %zu rows, %zu bytes apart.",
            frame->bytes, rows, stride_of(frame));
    return 0;
}

static int margin(int side, int frame)
{
    return side <= frame ? (frame - side) / 2 : -(int)rint((side - frame) / 2.0);
}

board_placement board_place(const board_input *input, const board_tensor *tensor, const board_frame *frame)
{
    const int height = frame->height, width = frame->width, shorter = height < width ? height : width;
    const double down = (double)tensor->shape[2] / height, across = (double)tensor->shape[3] / width;
    const double factor = input->fit == BOARD_COVER ? fmax(down, across) : fmin(down, across);
    board_placement p = {height, width, 0, 0};
    if (input->fit == BOARD_STRETCH) {
        p.height = input->size[0];
        p.width = input->size[1];
    } else if (input->fit == BOARD_SHORTER_SIDE) {
        p.height = (int)((int64_t)input->size[0] * height / shorter);
        p.width = (int)((int64_t)input->size[0] * width / shorter);
    } else if (input->fit != BOARD_NONE) {
        p.height = (int)fmax(rint(height * factor), 1);
        p.width = (int)fmax(rint(width * factor), 1);
    }
    p.top = margin(p.height, tensor->shape[2]);
    p.left = margin(p.width, tensor->shape[3]);
    return p;
}

static double sinc(double x)
{
    x *= 3.14159265358979323846;
    return x == 0 ? 1 : sin(x) / x;
}

/* Each filter reaches as far as its number. */
static double filtered(board_filter filter, double x)
{
    const double a = fabs(x);
    if (a >= filter)
        return 0;
    if (filter == BOARD_BICUBIC)
        return a < 1 ? (1.5 * a - 2.5) * a * a + 1 : (((a - 5) * a + 8) * a - 4) * -0.5;
    return filter == BOARD_BILINEAR ? 1 - a : sinc(x) * sinc(x / 3);
}

/* Walks along one axis of the resized image. */
typedef struct {
    board_filter filter;
    int size, at;
    double scale, nearest;
} axis;

static axis axis_from(board_filter filter, int size, int scaled, int at)
{
    axis a = {filter, size, at, (double)size / scaled, 0.5 * size / scaled};
    for (int n = 0; filter == BOARD_NEAREST && n < at; n++)
        a.nearest += a.scale; /* as Pillow adds it up, so that a tie falls to the same side */
    return a;
}

static int most_taps(const axis *a)
{
    const int taps = (int)ceil(2 * a->filter * fmax(a->scale, 1)) + 1;
    return (taps + BLOCK - 1) / BLOCK * BLOCK;
}

/* Finds the next pixel's weights, as integers that add up to 2 ** bits. */
static span next_weights(axis *a, int32_t *weights, int bits)
{
    const double width = fmax(a->scale, 1), centre = (a->at++ + 0.5) * a->scale, step = 1 / width;
    if (a->filter == BOARD_NEAREST) {
        const span one = {(int)fmin(a->nearest, a->size - 1), 1};
        a->nearest += a->scale;
        weights[0] = 1 << bits;
        return one;
    }
    span s = {(int)fmax(centre - a->filter * width + 0.5, 0), 0};
    s.count = (int)fmin(centre + a->filter * width + 0.5, a->size) - s.first;
    double total = 0;
    for (int n = 0; n < s.count; n++)
        total += filtered(a->filter, (n + s.first - centre + 0.5) * step);
    for (int n = 0; n < s.count; n++) {
        const double share = filtered(a->filter, (n + s.first - centre + 0.5) * step) / total;
        weights[n] = (int32_t)(share * (1 << bits) + (share < 0 ? -0.5 : 0.5));
    }
    return s;
}

static inline uint8_t level(int x)
{
    return (uint8_t)(x < 0 ? 0 : x > 255 ? 255 : x);
}

/* The same in 16 bits, of which a vector holds twice as many. */
static inline uint8_t short_level(int16_t x)
{
    x = x < 0 ? 0 : x;
    return (uint8_t)(x > 255 ? 255 : x);
}

/* Finds what U and V add to each colour, twice for each pair. Two rows share that.
 * Fewer bits after the point would be quicker, and with the resize could be off by two levels.
 */
static inline void read_chroma(
    int32_t *restrict red, int32_t *restrict green, int32_t *restrict blue,
    const uint8_t *restrict pairs, int count, int v_first)
{
    const int32_t half = 1 << (COLOUR_BITS - 1);
    for (int x = 0; x < count / 2; x++) {
        const int32_t u = pairs[2 * x + v_first] - 128, v = pairs[2 * x + 1 - v_first] - 128;
        red[2 * x] = red[2 * x + 1] = half + 1673527 * v;
        green[2 * x] = green[2 * x + 1] = half - 852492 * v - 409993 * u;
        blue[2 * x] = blue[2 * x + 1] = half + 2116026 * u;
    }
}

static void add_luma(
    uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue,
    const uint8_t *restrict luma, const int32_t *restrict chroma, int count)
{
    for (int x = 0; x < count; x++) {
        const int32_t y = (uint8_t)((luma[x] > 16 ? luma[x] : 16) - 16) * 1220542;
        red[x] = short_level((int16_t)((y + chroma[x]) >> COLOUR_BITS));
        green[x] = short_level((int16_t)((y + chroma[PITCH + x]) >> COLOUR_BITS));
        blue[x] = short_level((int16_t)((y + chroma[2 * PITCH + x]) >> COLOUR_BITS));
    }
}

static void split_colours(
    uint8_t *restrict first, uint8_t *restrict second, uint8_t *restrict third,
    const uint8_t *restrict pixels, int count)
{
    for (int x = 0; x < count; x++) {
        first[x] = pixels[3 * x];
        second[x] = pixels[3 * x + 1];
        third[x] = pixels[3 * x + 2];
    }
}

static void to_grey(uint8_t *restrict grey, const uint8_t *restrict colours, int count)
{
    const uint8_t *red = colours, *green = colours + PITCH, *blue = colours + 2 * PITCH;
    for (int x = 0; x < count; x++)
        grey[x] = (uint8_t)((red[x] * 19595 + green[x] * 38470 + blue[x] * 7471 + 32768) >> 16);
}

/* Reads the needed part of one of the frame's rows, as planes of red, green and blue, or of grey. */
static void read_row(resizer *r, int y, uint8_t *planes, size_t pitch)
{
    const board_frame *frame = r->frame;
    const uint8_t *row = (const uint8_t *)frame->data + stride_of(frame) * (size_t)y;
    const int count = r->right - r->left;
    if (frame->format == BOARD_GREY) {
        memcpy(planes, row + r->left, (size_t)count);
        return;
    }
    const size_t apart = r->planes == 3 ? pitch : PITCH;
    uint8_t *red = r->planes == 3 ? planes : r->colours, *green = red + apart, *blue = green + apart;
    if (is_yuv(frame)) {
        const uint8_t *pairs = chroma_row(frame, y) + r->left;
        if (r->chroma_row != y / 2 && frame->format == BOARD_NV21)
            read_chroma(r->chroma, r->chroma + PITCH, r->chroma + 2 * PITCH, pairs, count, 1);
        else if (r->chroma_row != y / 2)
            read_chroma(r->chroma, r->chroma + PITCH, r->chroma + 2 * PITCH, pairs, count, 0);
        r->chroma_row = y / 2;
        add_luma(red, green, blue, row + r->left, r->chroma, count);
    } else if (frame->format == BOARD_RGB) {
        split_colours(red, green, blue, row + 3 * r->left, count);
    } else {
        split_colours(blue, green, red, row + 3 * r->left, count);
    }
    if (r->planes == 1)
        to_grey(planes, r->colours, count);
}

static void along_row(const resizer *r, uint8_t *restrict resized, const uint8_t *restrict plane)
{
    for (int x = 0; x < r->width; x++) {
        const int32_t *weights = r->weights + (size_t)x * (size_t)r->taps;
        const uint8_t *pixels = plane + r->spans[x].first - r->left;
        int32_t sum = 1 << (EXACT_BITS - 1);
        for (int n = 0; n < r->spans[x].count; n++)
            sum += pixels[n] * weights[n];
        resized[x] = level(sum / (1 << EXACT_BITS));
    }
}

/* Gives a row that is ready to be added down the columns. Neighbouring outputs share it. */
static const uint8_t *cached_row(resizer *r, int y)
{
    const int slot = y % r->capacity;
    uint8_t *row = r->cache + (size_t)slot * (size_t)r->planes * r->pitch;
    if (r->cached[slot] != y && r->is_down_first) {
        read_row(r, y, row, r->pitch);
    } else if (r->cached[slot] != y) {
        uint8_t *planes = (uint8_t *)r->fine;
        read_row(r, y, planes, PITCH);
        for (int c = 0; c < r->planes; c++)
            along_row(r, row + (size_t)c * r->pitch, planes + c * PITCH);
    }
    r->cached[slot] = y;
    return row;
}

static void add_exactly(int32_t *restrict sums, const uint8_t *restrict row, int32_t weight, size_t count)
{
    for (size_t x = 0; x < count; x++)
        sums[x] += row[x] * weight;
}

static void exact_row(resizer *r, axis *down)
{
    const span rows = next_weights(down, r->down, EXACT_BITS);
    const size_t count = (size_t)r->planes * r->pitch;
    for (size_t x = 0; x < count; x++)
        r->sums[x] = 1 << (EXACT_BITS - 1);
    for (int n = 0; n < rows.count; n++)
        add_exactly(r->sums, cached_row(r, rows.first + n), r->down[n], count);
    uint8_t *levels = r->is_down_first ? (uint8_t *)r->fine : r->row;
    for (size_t x = 0; x < count; x++)
        levels[x] = level(r->sums[x] / (1 << EXACT_BITS));
    for (int c = 0; r->is_down_first && c < r->planes; c++)
        along_row(r, r->row + c * r->width, levels + (size_t)c * r->pitch);
}

static inline uint16_t weighted(uint8_t pixel, uint16_t weight)
{
    return (uint16_t)(((uint32_t)(uint16_t)(pixel << 8) * weight) >> 16);
}

/* Adds three rows at once, so that the sums are read and written less often. */
static void add_quickly(
    int16_t *restrict sums, const uint8_t *restrict a, const uint8_t *restrict b,
    const uint8_t *restrict c, const uint16_t *weights, size_t count, int is_first)
{
    const uint16_t of_a = weights[0], of_b = weights[1], of_c = weights[2];
    const int16_t kept = is_first ? 0 : -1;
    for (size_t x = 0; x < count; x++) /* the 1 makes up for the bits that each product drops */
        sums[x] = (int16_t)((sums[x] & kept) + weighted(a[x], of_a) + weighted(b[x], of_b) + weighted(c[x], of_c) + 1);
}

static inline void along_fine_row(const resizer *r, int32_t *restrict sums, const int16_t *restrict plane, int taps)
{
    const int16_t *weights = r->short_weights;
    const span *spans = r->spans;
    const int width = r->width, left = r->left;
    for (int x = 0; x < width; x++, weights += taps) {
        const int16_t *pixels = plane + spans[x].first - left;
        int32_t sum = 0;
#if defined __GNUC__ && !defined __clang__ && __GNUC__ >= 8
#pragma GCC unroll 1 /* unrolled, it would not become one vector */
#endif
        for (int n = 0; n < taps; n++)
            sum += pixels[n] * weights[n];
        sums[x] = sum;
    }
}

static void to_levels(uint8_t *restrict row, const int32_t *restrict sums, int count)
{
    enum { BITS = ROW_BITS + FINE_BITS };
    for (int x = 0; x < count; x++)
        row[x] = level((sums[x] + (1 << (BITS - 1))) >> BITS);
}

static void quick_row(resizer *r, axis *down)
{
    const span rows = next_weights(down, r->down, COLUMN_BITS);
    for (int n = 0; n < rows.count; n += 3) {
        const uint8_t *three[3];
        uint16_t weights[3];
        for (int k = 0; k < 3; k++) {
            three[k] = n + k < rows.count ? cached_row(r, rows.first + n + k) : three[0];
            weights[k] = (uint16_t)(n + k < rows.count ? r->down[n + k] : 0);
        }
        add_quickly(r->fine, three[0], three[1], three[2], weights, (size_t)r->planes * r->pitch, !n);
    }
    for (int c = 0; c < r->planes; c++) {
        const int16_t *plane = r->fine + (size_t)c * r->pitch;
        if (r->taps == BLOCK) /* a constant, for the compiler */
            along_fine_row(r, r->sums + c * r->width, plane, BLOCK);
        else
            along_fine_row(r, r->sums + c * r->width, plane, r->taps);
    }
    to_levels(r->row, r->sums, r->planes * r->width);
}

static void start(resizer *r, axis across, const axis *down, int is_tall)
{
    const board_frame *frame = r->frame;
    const int is_video = is_yuv(frame) || frame->width * frame->height > VIDEO_PIXELS;
    const double least = fmin(across.scale, down->scale), most = fmax(across.scale, down->scale);
    r->is_quick = is_video && across.filter == BOARD_BILINEAR && least > 1 && most < 16;
    r->is_down_first = r->is_quick || is_tall;
    r->taps = most_taps(&across);
    for (int x = 0; x < r->width; x++) {
        const size_t first = (size_t)x * (size_t)r->taps;
        r->spans[x] = next_weights(&across, r->weights + first, r->is_quick ? ROW_BITS : EXACT_BITS);
        for (int n = 0; r->is_quick && n < r->taps; n++)
            r->short_weights[first + (size_t)n] = (int16_t)(n < r->spans[x].count ? r->weights[first + (size_t)n] : 0);
    }
    const span last = r->spans[r->width - 1];
    r->left = r->spans[0].first & ~1; /* a pair of pixels shares its U and V */
    r->right = last.first + last.count + (is_yuv(frame) && (last.first + last.count) % 2);
    r->pitch = (size_t)(r->is_down_first ? r->right - r->left : r->width);
    r->capacity = (int)fmin(1 + CACHE_BYTES / ((size_t)r->planes * r->pitch + 1) / 2, MOST_CACHED);
    if (r->is_quick) /* no more than the rows of one output, so that they stay in the CPU's cache */
        r->capacity = (int)fmax(fmin(r->capacity, 2 * down->scale + 2), 3);
    r->chroma_row = -1;
    memset(r->cached, -1, sizeof r->cached);
    memset(r->fine, 0, ((size_t)r->planes * r->pitch + (size_t)r->taps) * sizeof *r->fine * (size_t)r->is_quick);
}

static void three_bytes(
    uint8_t *restrict to, const uint8_t *restrict table, const uint8_t *const planes[3], size_t count)
{
    const uint8_t *restrict first = planes[0], *restrict second = planes[1], *restrict third = planes[2];
    for (size_t x = 0; x < count; x++) {
        to[3 * x] = table[first[x]];
        to[3 * x + 1] = table[256 + second[x]];
        to[3 * x + 2] = table[512 + third[x]];
    }
}

/* Turns levels into the tensor's numbers. The planes hold red, green and blue. */
static void write_pixels(
    const board_input *input, const board_tensor *tensor, size_t at, const uint8_t *const colours[3],
    size_t count)
{
    const size_t *strides = tensor->strides;
    const uint8_t *planes[3];
    for (int c = 0; c < tensor->shape[1]; c++)
        planes[c] = colours[input->colours[c]];
    if (tensor->type != BOARD_FLOAT32 && tensor->shape[1] == 3 && strides[1] == 1 && strides[3] == 3) {
        three_bytes((uint8_t *)tensor->data + at, input->table, planes, count);
        return;
    }
    for (int c = 0; c < tensor->shape[1]; c++, at += strides[1]) {
        if (tensor->type == BOARD_FLOAT32)
            for (size_t x = 0; x < count; x++)
                ((float *)tensor->data)[at + x * strides[3]] = ((const float *)input->table)[c * 256 + planes[c][x]];
        else
            for (size_t x = 0; x < count; x++)
                ((uint8_t *)tensor->data)[at + x * strides[3]] = ((const uint8_t *)input->table)[c * 256 + planes[c][x]];
    }
}

/* The same, for a chip that takes YVU. Each four pixels get the chroma of their first. */
static void write_yvu(
    const board_tensor *tensor, int sample, int y, int left, const uint8_t *const colours[3], int count)
{
    uint8_t *image = (uint8_t *)tensor->data + (size_t)sample * tensor->strides[0];
    uint8_t *luma = image + (size_t)y * tensor->strides[2];
    uint8_t *pairs = image + (size_t)(tensor->shape[2] + y / 2) * tensor->strides[2];
    for (int x = left; x < left + count; x++) {
        const int red = colours[0][x - left], green = colours[1][x - left], blue = colours[2][x - left];
        luma[x] = (uint8_t)((16829 * red + 33039 * green + 6416 * blue + (33 << 15)) >> 16);
        if (x % 2 == 0 && y % 2 == 0) {
            pairs[x] = (uint8_t)((28784 * red - 24103 * green - 4681 * blue + (257 << 15)) >> 16);
            pairs[x + 1] = (uint8_t)((28784 * blue - 9714 * red - 19070 * green + (257 << 15)) >> 16);
        }
    }
}

static void write_row(
    const board_input *input, const board_tensor *tensor, int sample, int y, int left,
    const uint8_t *row, int apart, int count)
{
    const uint8_t *const colours[3] = {row, row + apart, row + 2 * apart};
    const size_t *strides = tensor->strides;
    const size_t at = (size_t)sample * strides[0] + (size_t)y * strides[2] + (size_t)left * strides[3];
    if (tensor->type == BOARD_YVU)
        write_yvu(tensor, sample, y, left, colours, count);
    else
        write_pixels(input, tensor, at, colours, (size_t)count);
}

/* A frame that has the form of the chip's input already is only copied. */
static void copy_yvu(const board_tensor *tensor, int sample, const board_frame *frame)
{
    uint8_t *row = (uint8_t *)tensor->data + (size_t)sample * tensor->strides[0];
    for (int y = 0; y < frame->height; y++, row += tensor->strides[2])
        memcpy(row, (const uint8_t *)frame->data + stride_of(frame) * (size_t)y, (size_t)frame->width);
    for (int y = 0; y < frame->height; y += 2, row += tensor->strides[2])
        for (int x = 0; x < frame->width; x++)
            row[x] = chroma_row(frame, y)[x ^ (frame->format == BOARD_NV12)];
}

static void fill_bars(const board_input *input, const board_tensor *tensor, int sample, board_placement p, uint8_t *row)
{
    const int height = tensor->shape[2], width = tensor->shape[3], right = p.left + p.width;
    const int is_packed = tensor->type != BOARD_YVU && tensor->strides[1] == 1;
    const size_t size = board_width(tensor->type), bytes = (size_t)width * tensor->strides[3] * size;
    char *first = (char *)tensor->data + (size_t)sample * tensor->strides[0] * size, *whole = NULL;
    memset(row, input->fill, (size_t)width);
    for (int y = 0; y < height; y++) {
        char *at = first + (size_t)y * tensor->strides[2] * size;
        if (y >= p.top && y < p.top + p.height) {
            write_row(input, tensor, sample, y, 0, row, 0, p.left > 0 ? p.left : 0);
            if (right < width)
                write_row(input, tensor, sample, y, right, row, 0, width - right);
        } else if (whole && is_packed) {
            memcpy(at, whole, bytes);
        } else {
            write_row(input, tensor, sample, y, 0, row, 0, width);
            whole = at;
        }
    }
}

void board_write_frame(
    const board_input *input, const board_tensor *tensor, int sample, const board_frame *frame,
    board_placement p, void *work)
{
    const int height = tensor->shape[2], width = tensor->shape[3];
    const int is_whole = p.height == height && p.width == width && frame->height == height && frame->width == width;
    if (tensor->type == BOARD_YVU && is_yuv(frame) && is_whole) {
        copy_yvu(tensor, sample, frame);
        return;
    }
    const int top = p.top > 0 ? p.top : 0, left = p.left > 0 ? p.left : 0;
    const int bottom = p.top + p.height < height ? p.top + p.height : height;
    resizer r;
    lay_out(&r, (size_t)width, work);
    fill_bars(input, tensor, sample, p, r.row);
    r.frame = frame;
    r.planes = frame->format == BOARD_GREY ? 1 : tensor->shape[1];
    r.width = (p.left + p.width < width ? p.left + p.width : width) - left;
    axis down = axis_from(input->filter, frame->height, p.height, top - p.top);
    const int lost = frame->height - p.height;
    const int is_tall = input->is_tall_first && lost > 0 && lost > 2 * (frame->width - p.width);
    start(&r, axis_from(input->filter, frame->width, p.width, left - p.left), &down, is_tall);
    for (int y = top; y < bottom; y++) {
        if (p.height == frame->height && p.width == frame->width) { /* as from a camera's own scaler */
            uint8_t *planes = (uint8_t *)r.fine;
            read_row(&r, y - p.top, planes, PITCH);
            write_row(input, tensor, sample, y, left, planes + (left - p.left - r.left), r.planes == 3 ? PITCH : 0, r.width);
            continue;
        }
        (r.is_quick ? quick_row : exact_row)(&r, &down);
        write_row(input, tensor, sample, y, left, r.row, r.planes == 3 ? r.width : 0, r.width);
    }
}
