/* Runs a deployment on a board: frames in, results out. A program needs only this header.
 *
 *     extern const board_model model;        // model.c. -DBOARD_MODEL=face gives it another name
 *     extern const board_runner board_vart;  // the runner of your chip
 *
 *     board b;
 *     board_results results;
 *     const size_t bytes = board_memory(&model);
 *     if (board_open(&b, &model, &board_vart, "out", malloc(bytes), bytes)) fail(b.error);
 *     while (next(&frame))
 *         if (board_run(&b, NULL, &frame, &results)) fail(b.error);
 *     board_close(&b);
 *
 * Only a chip's runner allocates, and only in board_open. A program may hold any number of boards,
 * of one deployment or of several. One thread at a time may use each.
 */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BOARD_LONGEST_SIDE 16384 /* of a frame, in pixels */

typedef enum {
    BOARD_RGB,   /* three bytes for each pixel */
    BOARD_BGR,
    BOARD_GREY,  /* one byte, from 0 for black to 255 for white */
    BOARD_NV12,  /* rows of Y, then half as many rows of U, V pairs: BT.601, Y from 16 to 235 */
    BOARD_NV21,  /* the same with V first */
    BOARD_FLOATS /* for an input that is no 8-bit image. Give only data and bytes */
} board_format;

/* A frame as a camera gives it. */
typedef struct {
    board_format format;
    int width, height;
    const void *data;
    size_t bytes;       /* how much of data may be read. A frame that needs more is refused */
    size_t stride;      /* bytes from one row to the next, or 0 if rows have no padding */
    const void *chroma; /* the U, V rows, or NULL if they follow the Y rows */
} board_frame;

typedef enum {
    BOARD_OUTPUTS, /* no task */
    BOARD_CLASSIFY,
    BOARD_DETECT,
    BOARD_SEGMENT,
    BOARD_TEXT,
    BOARD_EMBED
} board_task;

typedef struct {
    int label; /* the class */
    float score;
    float box[4]; /* x1, y1, x2, y2 in the frame's pixels, for BOARD_DETECT */
} board_item;

typedef struct {
    const char *name; /* UTF-8 */
    size_t count;
    const float *values; /* in the model's own shape */
} board_output;

/* The pointers lead into the board's memory, and hold until its next run. */
typedef struct {
    board_task task;
    int count;                   /* of items, labels, bytes of text, numbers, or outputs */
    const board_item *items;     /* BOARD_CLASSIFY and BOARD_DETECT: the best first */
    const int32_t *labels;       /* BOARD_SEGMENT: rows of `width` labels */
    int width;
    float area[4];               /* where that map lies in the frame, as x1, y1, x2, y2 */
    const char *text;            /* BOARD_TEXT: UTF-8, ending with a zero */
    const float *vector;         /* BOARD_EMBED: of length 1 */
    const board_output *outputs; /* BOARD_OUTPUTS: in the model's order */
} board_results;

typedef struct board_model board_model;
typedef struct board_runner board_runner;
typedef struct board_tensor board_tensor;

/* What a model remembers from frame to frame: state_bytes, aligned as malloc aligns.
 * Give each stream of frames its own.
 */
typedef struct board_state board_state;

typedef struct {
    char error[512];    /* why the last call failed */
    int frame_count;    /* a run takes so many: one for each image of a batch, input by input */
    int result_count;   /* and gives so many: with a task, one for each sample of the batch */
    int most;           /* the largest count that a result can have */
    size_t state_bytes; /* 0 if the model has no state */

    /* The rest is for the library and the runner. */
    const board_model *model;
    const board_runner *runner;
    const char *folder;
    board_tensor *tensors;
    void *constants, *arena, *results, *runtime;
} board;

/* Gives the number of bytes that board_open needs. */
size_t board_memory(const board_model *model);

/* These two return 0, or else 1 with the cause in b->error.
 *
 * folder  holds the deployment.
 * memory  is aligned as malloc aligns. It and folder must last until board_close.
 * state   is NULL if the model has none.
 */
int board_open(
    board *b, const board_model *model, const board_runner *runner, const char *folder,
    void *memory, size_t bytes);
int board_run(board *b, board_state *state, const board_frame *frames, board_results *results);

/* Starts a stream: the state becomes zeros. Call it before the first frame too. */
void board_reset(const board *b, board_state *state);

/* Frees what the runner holds. It does nothing after a failed board_open, or a second time. */
void board_close(board *b);

#ifdef __cplusplus
}
#endif

#endif
