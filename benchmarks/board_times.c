/* Prints the milliseconds that the host takes for a frame.
 *
 *     board_times FOLDER PASSES WIDTH HEIGHT < NV12
 *
 * With -DWITHOUT_INPUT, the frame is written only once.
 *
 * The nets run once. After that they only keep their outputs.
 */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

extern const board_model model;
extern const board_runner board_pc;

static int idle(board *b, const board_net *net, int number)
{
    return (void)b, (void)net, (void)number, 0;
}

int main(int argc, char **argv)
{
    static char data[1 << 24];
    if (argc != 5)
        return 2;
    const int passes = atoi(argv[2]), width = atoi(argv[3]), height = atoi(argv[4]);
    const board_frame frame = {BOARD_NV12, width, height, data, fread(data, 1, sizeof data, stdin), 0, NULL};
    board b;
    board_results results;
    board_runner runner = board_pc;
    const size_t bytes = board_memory(&model);
    if (board_open(&b, &model, &runner, argv[1], malloc(bytes), bytes) || board_run(&b, NULL, &frame, &results))
        return puts(b.error), 1;
    runner.run = idle;

    const clock_t start = clock();
    for (int pass = 0; pass < passes; pass++) {
#ifdef WITHOUT_INPUT
        for (int n = 0; n < model.step_count; n++)
            board_run_step(&b, n);
        board_find_results(&b, 0, model.inputs, (board_placement){height, width, 0, 0}, &frame, &results);
#else
        board_run(&b, NULL, &frame, &results);
#endif
    }
    printf("%f\n", (clock() - start) * 1000.0 / CLOCKS_PER_SEC / passes);
    return 0;
}
