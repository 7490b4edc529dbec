/* Runs a host.c for compiled_host.py. Each message is a line of JSON, and then raw floats.
 * Every array is allocated alone and starts as NaN, so that a stray read or write shows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host.h"

static float *floats(size_t count)
{
    return memset(malloc(count * sizeof(float)), 0xff, count * sizeof(float));
}

static void describe(const char *key, const host_blob *blobs, int count)
{
    printf("\"%s\": [", key);
    for (int b = 0; b < count; b++) {
        printf(b ? ", [\"" : "[\"");
        for (const char *c = blobs[b].name; *c; c++)
            printf("%02x", (unsigned char)*c);
        printf("\", [");
        for (int axis = 0; axis < blobs[b].rank; axis++)
            printf(axis ? ", %d" : "%d", blobs[b].shape[axis]);
        printf("]]");
    }
    printf("]");
}

/* Ends the line, and writes the arrays. */
static void send(const float *const *arrays, const host_blob *blobs, int count)
{
    printf("}\n");
    for (int b = 0; b < count; b++)
        fwrite(arrays[b], sizeof(float), blobs[b].count, stdout);
    fflush(stdout);
}

static int receive(float *const *arrays, const host_blob *blobs, int count)
{
    for (int b = 0; b < count; b++)
        if (fread(arrays[b], sizeof(float), blobs[b].count, stdin) != blobs[b].count)
            return 1;
    return 0;
}

static int forward(
    void *context, const host_net *net, const float *const *inputs, float *const *outputs)
{
    fprintf(context, "{\"stem\": \"%s\", ", net->stem);
    describe("inputs", net->inputs, net->input_count);
    printf(", ");
    describe("outputs", net->outputs, net->output_count);
    send(inputs, net->inputs, net->input_count);
    return receive(outputs, net->outputs, net->output_count);
}

/* The arguments are the path of host.bin, and how often to run. */
int main(int argc, char **argv)
{
    float *inputs[HOST_INPUT_COUNT + 1], *outputs[HOST_OUTPUT_COUNT + 1];
    float *arena = floats(HOST_ARENA_FLOATS);
    void *constants = NULL;
    if (argc != 3)
        return 2;
#if HOST_CONSTANT_BYTES
    FILE *file = fopen(argv[1], "rb");
    constants = malloc(HOST_CONSTANT_BYTES);
    if (!file || fread(constants, HOST_CONSTANT_BYTES, 1, file) != 1 || fgetc(file) != EOF)
        return 3;
#endif
    for (int b = 0; b < HOST_INPUT_COUNT; b++)
        inputs[b] = floats(host_inputs[b].count);
    for (int b = 0; b < HOST_OUTPUT_COUNT; b++)
        outputs[b] = floats(host_outputs[b].count);
    printf("{");
    describe("inputs", host_inputs, HOST_INPUT_COUNT);
    send(NULL, NULL, 0);
    if (receive(inputs, host_inputs, HOST_INPUT_COUNT))
        return 4;

    int status = HOST_OK;
    const clock_t start = clock();
    for (int left = atoi(argv[2]); left > 0; left--)
        status = host_run(forward, stdout, constants, arena, (const float *const *)inputs, outputs);
    printf("{\"seconds\": %g, ", (double)(clock() - start) / CLOCKS_PER_SEC);
    printf("\"status\": %d, ", status);
    describe("outputs", host_outputs, HOST_OUTPUT_COUNT);
    send((const float *const *)outputs, host_outputs, HOST_OUTPUT_COUNT);
    return 0;
}
