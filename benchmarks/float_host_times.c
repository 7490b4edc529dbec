/* Prints the milliseconds of host_run, with each net's buffers converted as a DPU needs them.
 *
 *     float_host_times FOLDER/host.bin PASSES
 */
#include "host.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST = 1 << 22 };
static signed char to_chip[MOST], from_chip[MOST];
static float constants[MOST], input[MOST], output[MOST], arena[HOST_ARENA_FLOATS];

static int forward(void *unused, const host_net *net, const float *const *inputs, float *const *outputs)
{
    for (int n = 0; n < net->input_count; n++)
        host_write_dpu(to_chip, inputs[n], &net->inputs[n], 4);
    for (int n = 0; n < net->output_count; n++)
        host_read_dpu(outputs[n], from_chip, &net->outputs[n], 4);
    return (void)unused, 0;
}

int main(int argc, char **argv)
{
    FILE *file = fopen(argv[1], "rb");
    const int passes = atoi(argv[argc - 1]);
    const float *inputs[] = {input};
    float *outputs[] = {output};
    if (file && !fread(constants, 1, sizeof constants, file))
        return 1;
    for (int n = 0; n < MOST; n++)
        input[n] = (from_chip[n] = (signed char)(rand() % 128 - 64)) / 32.0f;
    const clock_t start = clock();
    for (int pass = 0; pass < passes; pass++)
        host_run(forward, NULL, (const host_constants *)constants, arena, inputs, outputs);
    printf("%f\n", (clock() - start) * 1000.0 / CLOCKS_PER_SEC / passes);
    return 0;
}
