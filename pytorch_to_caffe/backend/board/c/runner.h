/* What a chip's runner must do, and what it is given. */
#ifndef BOARD_RUNNER_H
#define BOARD_RUNNER_H

#include "board.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BOARD_LONGEST_PATH 4096

typedef enum {
    BOARD_INT8,
    BOARD_UINT8,
    BOARD_INT32,
    BOARD_FLOAT32,
    BOARD_YVU /* an image as NV21, with strides[2] bytes in a row. Only a runner chooses it */
} board_type;

/* Numbers in memory. Each stands for (number - zero_point) * scale. */
struct board_tensor {
    const char *name; /* for a net's input or output, its blob */
    board_type type;
    int rank;          /* of the blob in the prototxt */
    int shape[4];      /* N, C, H, W. A lower rank ends with ones, and a higher is merged into W */
    size_t strides[4]; /* of those axes, in numbers */
    float scale;
    int zero_point;
    int step;      /* the step that writes it, or -1 */
    int is_framed; /* only frames are written to it, so it may have any strides */
    void *data;
};

typedef struct {
    const char *stem; /* of its files */
    int input_count, output_count;
    int first; /* its inputs start at b->tensors[first], and its outputs follow them */
} board_net;

/* The host's code is compiled for each tensor's type and strides, and works on its data.
 *
 * open   loads the nets. Where the chip's own buffer has a tensor's form, it points the tensor's
 *        data there. For any other, run converts with board_copy.
 * run    runs one net, with every flush that it needs. Its outputs stay until it runs again.
 * close  frees everything. It also follows an open that failed. b->runtime starts as NULL.
 *
 * open and run return 0, or what board_fail returns.
 */
struct board_runner {
    int (*open)(board *b, const board_net *nets, int net_count);
    int (*run)(board *b, const board_net *net, int number);
    void (*close)(board *b);
    int is_exact; /* it computes as the simulation does, if that is known at all */
};

/* Writes b->error as printf would, and returns 1. */
int board_fail(board *b, const char *format, ...)
#ifdef __GNUC__
    __attribute__((format(printf, 2, 3)))
#endif
    ;

/* Puts the folder before a file's name, which has one %s for the stem. */
int board_path(board *b, char path[BOARD_LONGEST_PATH], const char *format, const char *stem);

/* Reads a file of the folder, which must have exactly this size. */
int board_read(board *b, const char *name, void *into, size_t bytes);

/* Copies between tensors of one shape, whatever their types, strides and scales. */
void board_copy(const board_tensor *to, const board_tensor *from);

/* Gives the number of elements, without padding. */
size_t board_count(const board_tensor *tensor);

/* Gives the bytes of one number. */
size_t board_width(board_type type);

#ifdef __cplusplus
}
#endif

#endif
