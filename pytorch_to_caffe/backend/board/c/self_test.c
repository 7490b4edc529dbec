/* Checks each step against the values in board/self_test.bin, and then times it.
 *
 * The file holds the inputs, then the tensors that each step writes, and for a detector some of
 * its rows. After a step is checked, the stored values replace its own, so that no error adds up.
 */
#define _POSIX_C_SOURCE 200809L
#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 3, ROW_STEP = 37 };

/* Noise to signal. A chip whose arithmetic is not ours may be far off, and still be right. */
static const double EXACT = 1e-3, SIMULATED = 0.05, ROUNDED = 0.5;

typedef struct {
    board *b;
    FILE *file;
    void *stored, *own; /* each has room for any tensor as floats */
} test;

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

static int read_stored(test *t, void *into, size_t bytes)
{
    if (fread(into, 1, bytes, t->file) == bytes)
        return 0;
    return board_fail(t->b, "board/self_test.bin is cut short. Copy the whole folder.");
}

static double noise_to_signal(const float *got, const float *wanted, size_t count)
{
    double noise = 0, signal = 0;
    for (size_t n = 0; n < count; n++) {
        if (got[n] != wanted[n] && !(isnan(got[n]) && isnan(wanted[n])))
            noise += ((double)got[n] - wanted[n]) * ((double)got[n] - wanted[n]);
        signal += isfinite(wanted[n]) ? (double)wanted[n] * wanted[n] : 0;
    }
    return noise == 0 ? 0 : sqrt(noise / signal);
}

static int check_tensor(test *t, int number, const board_step *step)
{
    const board_tensor *tensor = &t->b->tensors[number];
    const int is_by_chip = step->net >= 0;
    const size_t count = board_count(tensor);
    board_tensor stored = t->b->model->tensors[number], own = stored;
    stored.data = t->stored;
    own.data = t->own;
    if (read_stored(t, stored.data, count * board_width(stored.type)))
        return 1;
    if (tensor->type == BOARD_YVU) /* only the chip can turn that back into pixels */
        return 0;
    board_copy(&own, tensor);
    board_copy(tensor, &stored);
    if (stored.type == BOARD_FLOAT32) {
        const double found = noise_to_signal(own.data, stored.data, count);
        const double limit = is_by_chip ? (t->b->runner->is_exact ? SIMULATED : ROUNDED) : EXACT;
        if (found <= limit)
            return 0;
        return board_fail(
            t->b, "The step %s differs first: in %s, the noise is %.2g of the signal, and the limit %g.",
            step->name, tensor->name, found, limit);
    }
    size_t wrong = 0; /* the host's float may round a number the other way */
    for (size_t n = 0; n < count; n++)
        wrong += (stored.type == BOARD_INT8
            ? abs(((int8_t *)own.data)[n] - ((int8_t *)stored.data)[n])
            : abs(((uint8_t *)own.data)[n] - ((uint8_t *)stored.data)[n])) > !is_by_chip;
    if (!wrong)
        return 0;
    return board_fail(
        t->b, "The step %s differs first: in %s, %zu of %zu numbers are wrong.", step->name,
        tensor->name, wrong, count);
}

static int check_rows(test *t)
{
    board *b = t->b;
    const board_ending *e = &b->model->ending;
    const size_t count = 4 + (size_t)e->classes;
    float *own = t->own;
    for (const board_rows *run = e->runs; run < e->runs + e->run_count; run++)
        for (int row = 0; row < run->count; row += ROW_STEP) {
            run->box(b->tensors, b->constants, b->arena, row, own);
            run->scores(b->tensors, b->constants, b->arena, row, own + 4);
            if (read_stored(t, t->stored, count * sizeof(float)))
                return 1;
            const float *stored = t->stored;
            if (!(noise_to_signal(own, stored, 4) <= EXACT && noise_to_signal(own + 4, stored + 4, count - 4) <= EXACT))
                return board_fail(b, "The last step differs first: in the box %d.", run->first + row);
        }
    return 0;
}

/* An image is stored as RGB at the input's size, so only its conversion is timed. */
static int take_inputs(test *t, double *ms)
{
    board *b = t->b;
    for (int n = 0; n < b->model->input_count; n++) {
        const board_input *input = &b->model->inputs[n];
        const board_tensor *tensor = &b->tensors[input->tensor];
        const int height = tensor->shape[2], width = tensor->shape[3];
        const board_frame frame = {BOARD_RGB, width, height, t->stored, 3 * (size_t)(height * width), 0, NULL};
        const board_placement whole = {height, width, 0, 0};
        if (!input->is_image && read_stored(t, tensor->data, board_count(tensor) * sizeof(float)))
            return 1;
        for (int sample = 0; input->is_image && sample < tensor->shape[0]; sample++) {
            if (read_stored(t, t->stored, frame.bytes))
                return 1;
            *ms -= now_ms();
            board_write_frame(input, tensor, sample, &frame, whole, b->arena);
            *ms += now_ms();
        }
    }
    for (int n = 0; n < b->model->carry_count; n++) {
        const board_tensor *tensor = &b->tensors[b->model->carries[n].input];
        if (read_stored(t, tensor->data, board_count(tensor) * sizeof(float)))
            return 1;
    }
    return 0;
}

static int check_steps(test *t)
{
    board *b = t->b;
    for (int n = 0; n < b->model->step_count; n++) {
        if (board_run_step(b, n))
            return 1;
        for (int number = 0; number < b->model->tensor_count; number++)
            if (b->tensors[number].step == n && check_tensor(t, number, &b->model->steps[n]))
                return 1;
    }
    return check_rows(t);
}

/* Prints the least time of each step. The first includes the inputs, and the last the results. */
static int time_steps(test *t, double *least)
{
    board *b = t->b;
    const board_placement nowhere = {0, 0, 0, 0};
    board_results unused;
    for (int round = 0; round < ROUNDS; round++) {
        double ms = 0;
        rewind(t->file);
        if (take_inputs(t, &ms))
            return 1;
        for (int n = 0; n < b->model->step_count; n++, ms = 0) {
            ms -= now_ms();
            if (board_run_step(b, n))
                return 1;
            if (n == b->model->step_count - 1)
                board_find_results(b, 0, NULL, nowhere, NULL, &unused);
            ms += now_ms();
            least[n] = round && least[n] < ms ? least[n] : ms;
        }
    }
    puts("name,ms");
    for (int n = 0; n < b->model->step_count; n++) {
        const board_step *step = &b->model->steps[n];
        if (n + 1 < b->model->step_count && !strcmp(step[0].name, step[1].name))
            least[n + 1] += least[n]; /* the last net, and the reading of its outputs */
        else
            printf("%s,%.4f\n", step->name, least[n]);
    }
    return 0;
}

int board_self_test(board *b)
{
    char path[BOARD_LONGEST_PATH];
    size_t most = 4 + (size_t)b->model->ending.classes; /* a grey tensor's floats hold RGB too */
    for (int n = 0; n < b->model->tensor_count; n++)
        most = board_count(&b->tensors[n]) > most ? board_count(&b->tensors[n]) : most;
    if (board_path(b, path, "board/%s.bin", "self_test"))
        return 1;
    test t = {b, fopen(path, "rb"), malloc(most * sizeof(float)), malloc(most * sizeof(float))};
    double unused = 0, *times = malloc((size_t)b->model->step_count * sizeof *times);
    const int failed = t.file && t.stored && t.own && times
        ? take_inputs(&t, &unused) || check_steps(&t) || time_steps(&t, times)
        : board_fail(b, "Cannot read %s into memory. Copy the whole folder.", path);
    if (t.file)
        fclose(t.file);
    free(t.stored);
    free(t.own);
    free(times);
    return failed;
}
