/* Turns a model's outputs into its task's results. Of equal scores the first always wins. */
#include "model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    float score;
    int label, row;
} candidate;

/* The bytes of one sample's results. */
static size_t own_bytes(const board_ending *e)
{
    const size_t sizes[] = {sizeof(board_output), sizeof(board_item), sizeof(board_item), 4, 1, 4};
    return (((size_t)e->most + 1) * sizes[e->task] + 15) / 16 * 16;
}

static size_t most_candidates(const board_ending *e)
{
    return (size_t)e->places * (size_t)(e->per_class ? e->classes : 1);
}

size_t board_result_bytes(const board_ending *e)
{
    const size_t search = most_candidates(e) * sizeof(candidate) + (size_t)e->classes * (sizeof(float) + sizeof(int));
    return (size_t)e->samples * own_bytes(e) + (e->task == BOARD_DETECT ? search : 0);
}

static int best_of(const float *scores, int count)
{
    int best = 0;
    for (int n = 1; n < count; n++)
        if (scores[n] > scores[best])
            best = n;
    return best;
}

static int top_classes(board_item *items, int most, const float *scores, int classes)
{
    int count = 0;
    for (int label = 0; label < classes; label++) {
        const board_item item = {label, scores[label], {0, 0, 0, 0}};
        int at = count < most ? count++ : most; /* there is room for one more */
        for (; at && (item.score > items[at - 1].score || isnan(items[at - 1].score)); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
    return count;
}

static void label_map(int32_t *labels, const board_ending *e, const float *values)
{
    for (int n = 0; n < e->places; n++, values += e->classes)
        if (e->is_labels)
            labels[n] = fabsf(*values) < 1e9f ? (int32_t)rintf(*values) : 0;
        else
            labels[n] = e->classes > 1 ? best_of(values, e->classes) : *values > e->least;
}

/* Decodes greedily: a class counts once in a row, and the blank never. */
static int read_text(char *text, const board_ending *e, const float *scores)
{
    int length = 0;
    *text = 0;
    for (int n = 0, before = -1; n < e->places; n++, scores += e->classes) {
        const int label = best_of(scores, e->classes);
        if (label != before && label != e->blank && e->alphabet)
            length += sprintf(text + length, "%s", e->alphabet[label]);
        else if (label != before && label != e->blank)
            length += sprintf(text + length, length ? " %d" : "%d", label);
        before = label;
    }
    return length;
}

static void unit_vector(float *vector, const float *values, int count)
{
    double squares = 0;
    for (int n = 0; n < count; n++)
        squares += (double)values[n] * values[n];
    const double length = squares != 0 ? sqrt(squares) : 1;
    for (int n = 0; n < count; n++)
        vector[n] = (float)(values[n] / length);
}

static int is_better(const candidate *a, const candidate *b)
{
    return a->score > b->score || (a->score == b->score && (a->row == b->row ? a->label < b->label : a->row < b->row));
}

/* Restores a heap, whose best is first. qsort may allocate, and NMS seldom needs all boxes. */
static void sink(candidate *heap, int count, int at)
{
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_better(&heap[child + 1], &heap[child]);
        if (!is_better(&heap[child], &heap[at]))
            return;
        const candidate lower = heap[at];
        heap[at] = heap[child];
        heap[child] = lower;
    }
}

/* Lists one sample's boxes whose scores are high enough. No box is decoded yet. */
static int find_candidates(const board *b, int sample, candidate *found, float *scores)
{
    const board_ending *e = &b->model->ending;
    const int start = sample * e->places, first = e->has_objectness;
    int count = 0;
    for (const board_rows *run = e->runs; run < e->runs + e->run_count; run++) {
        const int end = run->count < start + e->places - run->first ? run->count : start + e->places - run->first;
        int row = start > run->first ? start - run->first : 0;
        for (; row < end && (row = run->next(b->tensors, b->constants, row)) < end; row++) {
            run->scores(b->tensors, b->constants, b->arena, row, scores);
            const int best = best_of(scores + first, e->classes - first);
            for (int n = e->per_class ? 0 : best; n < (e->per_class ? e->classes - first : best + 1); n++) {
                const candidate one = {scores[first + n] * (first ? scores[0] : 1), n, run->first + row};
                if (one.score > e->least)
                    found[count++] = one;
            }
        }
    }
    return count;
}

static board_item decoded(const board *b, candidate one)
{
    const board_ending *e = &b->model->ending;
    const board_rows *run = e->runs;
    while (one.row >= run->first + run->count)
        run++;
    float v[4];
    board_item item = {e->first_class + one.label, one.score, {0, 0, 0, 0}};
    run->box(b->tensors, b->constants, b->arena, one.row - run->first, v);
    for (int n = 0; n < 2; n++) {
        const float scale = n ? e->scale_y : e->scale_x;
        item.box[n] = (e->is_centred ? v[n] - v[n + 2] / 2 : v[n]) * scale;
        item.box[n + 2] = (e->is_centred ? v[n] + v[n + 2] / 2 : v[n + 2]) * scale;
    }
    return item;
}

static float overlap(const float *a, const float *b)
{
    const float width = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]);
    const float height = (a[3] < b[3] ? a[3] : b[3]) - (a[1] > b[1] ? a[1] : b[1]);
    const float shared = width > 0 && height > 0 ? width * height : 0;
    const float either = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared;
    return either > 0 ? shared / either : 0;
}

static int detections(const board *b, int sample, board_item *kept, candidate *heap)
{
    const board_ending *e = &b->model->ending;
    int *seen = (int *)(heap + most_candidates(e)); /* of each class */
    int left = find_candidates(b, sample, heap, (float *)(seen + e->classes)), count = 0;
    memset(seen, 0, (size_t)e->classes * sizeof *seen);
    for (int at = left / 2 - 1; at >= 0; at--)
        sink(heap, left, at);
    while (left && count < e->most) {
        if (!e->per_class || seen[heap->label]++ < e->per_class) {
            const board_item item = decoded(b, *heap);
            int n = 0;
            while (n < count && !(kept[n].label == item.label && overlap(kept[n].box, item.box) > e->iou))
                n++;
            if (n == count)
                kept[count++] = item;
        }
        *heap = heap[--left];
        sink(heap, left, 0);
    }
    return count;
}

/* Maps corners from the input's pixels to the frame's. */
static void to_frame(float corners[4], board_placement p, const board_frame *frame, int stays_inside)
{
    for (int n = 0; frame && n < 4; n++) {
        const float side = (float)(n % 2 ? frame->height : frame->width);
        const float x = (corners[n] - (float)(n % 2 ? p.top : p.left)) * side / (float)(n % 2 ? p.height : p.width);
        corners[n] = stays_inside ? fminf(fmaxf(x, 0), side) : x;
    }
}

void board_find_results(
    const board *b, int sample, const board_input *input, board_placement placement,
    const board_frame *frame, board_results *results)
{
    const board_ending *e = &b->model->ending;
    const board_tensor *tensor = &b->tensors[e->tensor];
    const size_t skipped = (size_t)sample * (size_t)e->places * (size_t)e->classes;
    const float *values = e->task == BOARD_DETECT ? NULL : (const float *)tensor->data + skipped;
    void *own = (char *)b->results + (size_t)sample * own_bytes(e);
    memset(results, 0, sizeof *results);
    results->task = e->task;
    results->count = e->most;
    switch (e->task) {
    case BOARD_OUTPUTS:
        for (int n = 0; n < e->places; n++) {
            const board_output output = {tensor[n].name, board_count(&tensor[n]), tensor[n].data};
            ((board_output *)own)[n] = output;
        }
        results->outputs = own;
        break;
    case BOARD_CLASSIFY:
        results->count = top_classes(own, e->most, values, e->classes);
        results->items = own;
        break;
    case BOARD_DETECT:
        results->count = detections(b, sample, own, (void *)((char *)b->results + (size_t)e->samples * own_bytes(e)));
        for (int n = 0; n < results->count; n++)
            to_frame(((board_item *)own)[n].box, placement, frame, 1);
        results->items = own;
        break;
    case BOARD_SEGMENT:
        label_map(own, e, values);
        results->labels = own;
        results->width = e->width;
        results->area[2] = (float)(input ? b->tensors[input->tensor].shape[3] : e->width);
        results->area[3] = (float)(input ? b->tensors[input->tensor].shape[2] : e->places / e->width);
        to_frame(results->area, placement, frame, 0);
        break;
    case BOARD_TEXT:
        results->count = read_text(own, e, values);
        results->text = own;
        break;
    case BOARD_EMBED:
        unit_vector(own, values, e->classes);
        results->vector = own;
    }
}
