/* How model.c describes a deployment to the library. A program does not need this header. */
#ifndef BOARD_MODEL_H
#define BOARD_MODEL_H

#include "runner.h"

/* How an image is scaled, before it is centred in the input. */
typedef enum { BOARD_COVER, BOARD_LETTERBOX, BOARD_SHORTER_SIDE, BOARD_STRETCH, BOARD_NONE } board_fit;
typedef enum { BOARD_NEAREST, BOARD_BILINEAR, BOARD_BICUBIC, BOARD_LANCZOS } board_filter;

typedef struct {
    int tensor;
    int is_image; /* if not, it takes BOARD_FLOATS, and the rest is unused */
    board_fit fit;
    int size[2]; /* for that fit: the height and the width */
    board_filter filter;
    int is_tall_first; /* it starts down the columns, if they lose twice as many pixels as the rows */
    int fill;
    int colours[3];    /* of each channel: 0 for red, 1 for green, 2 for blue */
    const void *table; /* for each channel, the tensor's number for each of the 256 levels */
} board_input;

/* A frame is resized to this size, and its corner is put at top and left of the input. */
typedef struct {
    int height, width, top, left;
} board_placement;

/* Work of the host. It returns 0, or 1 if an index lies outside its table. */
typedef int board_work(const board_tensor *tensors, const void *constants, float *arena);

typedef struct {
    const char *name;
    int net;          /* its number among the nets, or -1 on the host */
    board_work *work; /* NULL if a neighbouring step does its work too */
} board_step;

/* Computes some numbers of one of a detector's boxes. */
typedef void board_row(
    const board_tensor *tensors, const void *constants, float *arena, int row, float *values);

/* Boxes that are computed alike, such as those of one feature map. */
typedef struct {
    int first, count;
    /* Skips the rows whose raw scores are too low. It gives count if none is left. */
    int (*next)(const board_tensor *tensors, const void *constants, int row);
    board_row *scores, *box;
} board_rows;

typedef struct {
    board_task task;
    int samples;
    int tensor;   /* holds samples x places x classes. Without a task: the first output */
    int places;   /* pixels, characters or boxes of one sample. Without a task: the outputs */
    int classes;  /* for a detector, the scores of one box */
    int most;
    float least;  /* a box's score, or a mask's, must lie above it */

    int width;     /* of a label map */
    int is_labels; /* its one class holds the label itself */

    int blank;
    const char *const *alphabet; /* NULL for the classes' numbers */

    float iou, scale_x, scale_y;
    int first_class, has_objectness, is_centred;
    int per_class; /* above 0, a box counts for every class, and NMS sees this many of each */
    int run_count;
    const board_rows *runs;
} board_ending;

typedef struct {
    int input, output; /* tensors */
} board_carry;

struct board_model {
    size_t constant_bytes, arena_floats;
    int tensor_count, input_count, net_count, step_count, carry_count;
    const board_tensor *tensors;
    const board_input *inputs;
    const board_net *nets;
    const board_step *steps;
    const board_carry *carries;
    board_ending ending;
};

/* frames.c */
size_t board_frame_bytes(const board_tensor *tensor);
int board_check_frame(board *b, const board_frame *frame);
board_placement board_place(const board_input *input, const board_tensor *tensor, const board_frame *frame);
void board_write_frame(
    const board_input *input, const board_tensor *tensor, int sample, const board_frame *frame,
    board_placement placement, void *work);

/* results.c. The input and the frame are those of the sample's first image, or NULL. */
size_t board_result_bytes(const board_ending *ending);
void board_find_results(
    const board *b, int sample, const board_input *input, board_placement placement,
    const board_frame *frame, board_results *results);

/* board.c */
int board_run_step(board *b, int number);

/* self_test.c. It prints each step's time, and returns 1 at the first step that differs. */
int board_self_test(board *b);

#endif
