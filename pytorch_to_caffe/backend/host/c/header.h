/* The host's share of a deployment, written by pytorch_to_caffe.
 *
 * host.c is C99 and needs only libm. It allocates nothing and keeps no state.
 * Compile it with: cc -std=c99 -O2 -c host.c
 * Leave out -ffast-math, which changes how numbers round and loses NaN and infinity.
 */
#ifndef HOST_H_$mark
#define HOST_H_$mark

#include <stddef.h>

/* With several deployments in one source file, the arena suits them all, and the other sizes are
 * only known by prefix: face_host_constant_bytes.
 */
#ifndef HOST_H
#define HOST_CONSTANT_BYTES $constant_bytes /* the size of host.bin; with 0 there is none */
#define HOST_INPUT_COUNT $input_count
#define HOST_OUTPUT_COUNT $output_count
#define HOST_NET_COUNT $net_count
#elif defined HOST_PREFIX
#undef HOST_CONSTANT_BYTES
#undef HOST_INPUT_COUNT
#undef HOST_OUTPUT_COUNT
#undef HOST_NET_COUNT
#else
#error "This is the header of a second deployment. Define a HOST_PREFIX for each."
#endif
#if !defined HOST_ARENA_FLOATS || HOST_ARENA_FLOATS < $arena_floats
#undef HOST_ARENA_FLOATS
#define HOST_ARENA_FLOATS $arena_floats
#endif

/* What host_run takes:
$meanings
 */

/* Define it as 1 to leave out the mean and scale that the chip applies itself. A net is then
 * fed pixels in the chip's colour order. The inputs of host_run stay the same.
 */
#ifndef HOST_CHIP_NORMALIZES
#define HOST_CHIP_NORMALIZES 0
#endif

/* To link several deployments into one program, define a prefix for each, such as face_. */
#ifdef HOST_PREFIX
#define HOST_PASTE(prefix, name) prefix##name
#define HOST_JOIN(prefix, name) HOST_PASTE(prefix, name)
$prefixed
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    host_arena_floats = $arena_floats,
    host_constant_bytes = $constant_bytes,
    host_input_count = $input_count,
    host_output_count = $output_count,
    host_net_count = $net_count
};

#ifndef HOST_H
#define HOST_H

/* An array of floats in row-major order: NCHW for a feature map. */
typedef struct {
    const char *name; /* UTF-8 */
    size_t count;     /* how many floats it has */
    int rank;
    const int *shape;
} host_blob;

/* A net, with its blobs as STEM.prototxt has them. */
typedef struct {
    const char *stem;
    int input_count;
    const host_blob *inputs;
    int output_count;
    const host_blob *outputs;
} host_net;

/* Runs one net by any means: reads its inputs, fills its outputs, and returns 0 on success. */
typedef int (*host_forward)(
    void *context, const host_net *net, const float *const *inputs, float *const *outputs);

typedef struct host_constants host_constants;

enum {
    HOST_OK,
    HOST_NET_FAILED, /* forward did not return 0 */
    HOST_BAD_INDEX   /* an index that depends on the input lies outside its table */
};

#endif

extern const host_blob host_inputs[], host_outputs[]; /* in the model's order */
extern const host_net host_nets[];                    /* in the order that they run */

/* Computes the model's outputs, and returns one of the values above.
 *
 * context    is passed on to forward.
 * constants  is the contents of host.bin, aligned as a float, or NULL if there is no such file.
 * arena      is HOST_ARENA_FLOATS floats to work in. What it holds before the call is ignored.
 * inputs     has an array for each of host_inputs.
 * outputs    has an array for each of host_outputs. It must overlap no other array.
 */
int host_run(
    host_forward forward, void *context, const host_constants *constants, float *arena,
    const float *const *inputs, float *const *outputs);
$converters
#ifdef __cplusplus
}
#endif

#endif
