/* Two deployments in one source file. Each prints its best class, for a frame in several forms. */
#include "board.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const board_model first, second;
extern const board_runner first_pc, second_pc;

enum { WIDTH = 40, HEIGHT = 30, STRIDE = 64 };

static board_item best(board *b, const board_frame *frame)
{
    board_results results;
    assert(!board_run(b, NULL, frame, &results) && results.count <= b->most);
    return results.items[0];
}

int main(int argc, char **argv)
{
    static uint8_t tight[HEIGHT * 3 / 2][WIDTH], luma[HEIGHT][STRIDE], chroma[HEIGHT / 2][STRIDE];
    assert(argc == 3 && fread(tight, sizeof tight, 1, stdin));
    for (int y = 0; y < HEIGHT * 3 / 2; y++)
        memcpy(y < HEIGHT ? luma[y] : chroma[y - HEIGHT], tight[y], WIDTH);
    const board_frame whole = {BOARD_NV12, WIDTH, HEIGHT, tight, sizeof tight, 0, NULL};
    const board_frame apart = {BOARD_NV12, WIDTH, HEIGHT, luma, sizeof luma, STRIDE, chroma};
    const board_frame cut = {BOARD_NV12, WIDTH, HEIGHT, tight, sizeof tight - 1, 0, NULL};

    board boards[2];
    board_results unused;
    void *memory[] = {malloc(board_memory(&first)), malloc(board_memory(&second))};
    assert(board_open(&boards[0], &first, &first_pc, argv[1], memory[0], 16));
    assert(!board_open(&boards[0], &first, &first_pc, argv[1], memory[0], board_memory(&first)));
    assert(!board_open(&boards[1], &second, &second_pc, argv[2], memory[1], board_memory(&second)));
    for (board *b = boards; b < boards + 2; b++) {
        const board_item found = best(b, &whole);
        assert(board_run(b, NULL, &cut, &unused) && strstr(b->error, "bytes"));
        assert(best(b, &apart).score == found.score);
        printf("{\"class\": %d, \"score\": %.9g}\n", found.label, found.score);
    }
    for (int n = 0; n < 2; n++) {
        board_close(&boards[n]);
        board_close(&boards[n]);
        assert(board_run(&boards[n], NULL, &whole, &unused));
        free(memory[n]);
    }
    return 0;
}
