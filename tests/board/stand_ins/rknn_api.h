/* The part of Rockchip's interface that a board's program uses, as its manual describes it. */
#include <stdint.h>

typedef uintptr_t rknn_context;
typedef enum {
    RKNN_QUERY_IN_OUT_NUM, RKNN_QUERY_INPUT_ATTR, RKNN_QUERY_OUTPUT_ATTR,
    RKNN_QUERY_NATIVE_INPUT_ATTR, RKNN_QUERY_NATIVE_NHWC_OUTPUT_ATTR
} rknn_query_cmd;
enum { RKNN_TENSOR_FLOAT32, RKNN_TENSOR_INT8, RKNN_TENSOR_UINT8 };
enum { RKNN_TENSOR_NCHW, RKNN_TENSOR_NHWC };

typedef struct { uint32_t n_input, n_output; } rknn_input_output_num;
typedef struct { uint32_t index, n_elems, w_stride, size_with_stride; char name[256]; int fmt, type, zp; float scale; } rknn_tensor_attr;
typedef struct { uint32_t index, size; void *buf; uint8_t pass_through; int type, fmt; } rknn_input;
typedef struct { uint32_t index, size; void *buf; uint8_t want_float, is_prealloc; } rknn_output;
typedef struct { void *virt_addr; uint32_t size; } rknn_tensor_mem;

int rknn_init(rknn_context *, void *, uint32_t, uint32_t, void *), rknn_destroy(rknn_context);
int rknn_query(rknn_context, rknn_query_cmd, void *, uint32_t), rknn_run(rknn_context, void *);
rknn_tensor_mem *rknn_create_mem(rknn_context, uint32_t);
int rknn_set_io_mem(rknn_context, rknn_tensor_mem *, rknn_tensor_attr *);
int rknn_destroy_mem(rknn_context, rknn_tensor_mem *);
int rknn_inputs_set(rknn_context, uint32_t, rknn_input *);
int rknn_outputs_get(rknn_context, uint32_t, rknn_output *, void *);
int rknn_outputs_release(rknn_context, uint32_t, rknn_output *);
