/* Runs the nets on HiSilicon's NNIE. Each is STEM.wk.
 *
 * The first board starts the media system, and the last stops it. If your program does that itself,
 * as one with a camera does, compile with -DBOARD_SHARES_SYSTEM.
 */
#define _POSIX_C_SOURCE 200809L
#include "runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mpi_nnie.h"
#include "mpi_sys.h"
#include "mpi_vb.h"

enum { ALIGNMENT = 32, MOST_PORTS = 32, LARGEST_BATCH = 256, MOST_POLLS = 100000 };

typedef struct {
    SVP_MEM_INFO_S file, task, scratch, memory[MOST_PORTS];
    SVP_NNIE_MODEL_S model;
    int is_loaded;
    SVP_BLOB_S sources[MOST_PORTS / 2], results[MOST_PORTS / 2];
    board_tensor on_chip[MOST_PORTS]; /* in the order of the board's tensors, as memory is */
} net;

typedef struct {
    int count;
    net nets[];
} runtime;

static int boards; /* that use the media system. Open and close boards from one thread. */

static int check(board *b, HI_S32 status, const char *call, const char *stem)
{
    if (status == HI_SUCCESS)
        return 0;
    return board_fail(b, "%s gave %#x for %s. See /proc/umap/nnie and /proc/media-mem.", call, (unsigned)status, stem);
}

static void *address(const SVP_MEM_INFO_S *memory)
{
    return (void *)(uintptr_t)memory->u64VirAddr;
}

static HI_S32 flush(const SVP_MEM_INFO_S *memory)
{
    return HI_MPI_SYS_MmzFlushCache(memory->u64PhyAddr, address(memory), memory->u32Size);
}

static int allocate(board *b, SVP_MEM_INFO_S *memory, size_t bytes, int is_cached, const char *stem)
{
    HI_U64 physical = 0;
    void *start = NULL;
    const HI_S32 status = (is_cached ? HI_MPI_SYS_MmzAlloc_Cached : HI_MPI_SYS_MmzAlloc)(
        &physical, &start, "board", NULL, (HI_U32)bytes);
    if (check(b, status, "HI_MPI_SYS_MmzAlloc", stem))
        return 1;
    memory->u64PhyAddr = physical;
    memory->u64VirAddr = (uintptr_t)start;
    memory->u32Size = (HI_U32)bytes;
    memset(start, 0, bytes);
    return is_cached && check(b, flush(memory), "HI_MPI_SYS_MmzFlushCache", stem);
}

static void release(SVP_MEM_INFO_S *memory)
{
    if (memory->u64VirAddr)
        HI_MPI_SYS_MmzFree(memory->u64PhyAddr, address(memory));
}

static int start_system(board *b)
{
#ifndef BOARD_SHARES_SYSTEM
    VB_CONFIG_S pools;
    memset(&pools, 0, sizeof pools);
    pools.u32MaxPoolCnt = 2;
    pools.astCommPool[0].u64BlkSize = 768 * 576 * 2;
    pools.astCommPool[0].u32BlkCnt = 1;
    HI_MPI_SYS_Exit();
    HI_MPI_VB_Exit();
    return check(b, HI_MPI_VB_SetConfig(&pools), "HI_MPI_VB_SetConfig", "the media system")
        || check(b, HI_MPI_VB_Init(), "HI_MPI_VB_Init", "the media system")
        || check(b, HI_MPI_SYS_Init(), "HI_MPI_SYS_Init", "the media system");
#else
    (void)b;
    return 0;
#endif
}

static int read_model(board *b, net *n, const char *stem)
{
    char path[BOARD_LONGEST_PATH];
    if (board_path(b, path, "%s.wk", stem))
        return 1;
    FILE *file = fopen(path, "rb");
    const long bytes = file && !fseek(file, 0, SEEK_END) ? ftell(file) : 0;
    if (file)
        fclose(file);
    if (bytes <= 0)
        return board_fail(b, "Cannot read %s. Run compile.sh, and copy its results here.", path);
    if (allocate(b, &n->file, (size_t)bytes, 0, stem) || board_read(b, path + strlen(b->folder) + 1, address(&n->file), (size_t)bytes))
        return 1;
    if (check(b, HI_MPI_SVP_NNIE_LoadModel(&n->file, &n->model), "HI_MPI_SVP_NNIE_LoadModel", stem))
        return 1;
    n->is_loaded = 1;
    if (n->model.enRunMode != SVP_NNIE_RUN_MODE_CHIP)
        return board_fail(b, "%s is for the simulator. Compile it with is_simulation 0.", path);
    if (n->model.u32NetSegNum != 1)
        return board_fail(b, "%s has %u segments, and must have one.", path, (unsigned)n->model.u32NetSegNum);
    return 0;
}

/* Finds a blob's node. Where there is only one, its name does not matter. */
static int node_named(const SVP_NNIE_NODE_S *nodes, int count, const char *name)
{
    for (int n = 0; n < count; n++)
        if (!strncmp(nodes[n].szName, name, sizeof nodes[n].szName))
            return n;
    return count == 1 ? 0 : -1;
}

/* Gives a node its memory, and describes that as a tensor. */
static int bind(board *b, net *n, int port, board_tensor *own, const SVP_NNIE_NODE_S *node, SVP_BLOB_S *blob, const char *stem)
{
    const size_t width = node->unShape.stWhc.u32Width, height = node->unShape.stWhc.u32Height;
    const size_t planes = node->unShape.stWhc.u32Chn, batch = (size_t)own->shape[0];
    const int is_yvu = node->enType == SVP_BLOB_TYPE_YVU420SP, is_image = is_yvu || node->enType == SVP_BLOB_TYPE_U8;
    const int is_known = is_image || node->enType == SVP_BLOB_TYPE_S32 || node->enType == SVP_BLOB_TYPE_VEC_S32;
    const int has_shape = planes == (size_t)own->shape[1] && height == (size_t)own->shape[2] && width == (size_t)own->shape[3];
    if (batch * planes * height * width != board_count(own) || !is_known || is_image != (own->type == BOARD_UINT8) || (is_image && !has_shape))
        return board_fail(b, "In %s.wk, %s has another size or type. Compile this folder's nets again.", stem, own->name);
    if (is_yvu && !own->is_framed)
        return board_fail(b, "%s.wk takes YVU, but the host computes its input. Compile it without --yvu.", stem);

    const size_t size = is_image ? 1 : 4, stride = (width * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    const size_t sample = (is_yvu ? height * 3 / 2 : planes * height) * stride;
    if (allocate(b, &n->memory[port], batch * sample, 1, stem))
        return 1;
    blob->enType = node->enType;
    blob->u32Stride = (HI_U32)stride;
    blob->u32Num = (HI_U32)batch;
    blob->u64PhyAddr = n->memory[port].u64PhyAddr;
    blob->u64VirAddr = n->memory[port].u64VirAddr;
    blob->unShape.stWhc.u32Width = (HI_U32)width;
    blob->unShape.stWhc.u32Height = (HI_U32)height;
    blob->unShape.stWhc.u32Chn = (HI_U32)planes;

    const board_tensor on_chip = {
        own->name, is_yvu ? BOARD_YVU : is_image ? BOARD_UINT8 : BOARD_INT32, own->rank,
        {(int)batch, (int)planes, (int)height, (int)width},
        {sample / size, height * stride / size, stride / size, 1},
        is_image ? 1 : 1.0f / 4096, 0, own->step, own->is_framed, address(&n->memory[port])};
    n->on_chip[port] = on_chip;
    if (is_image && own->is_framed)
        *own = on_chip;
    return 0;
}

static int load(board *b, const board_net *described, net *n)
{
    const char *stem = described->stem;
    board_tensor *own = b->tensors + described->first;
    const SVP_NNIE_SEG_S *segment = &n->model.astSeg[0];
    HI_U32 task_bytes[SVP_NNIE_MAX_NET_SEG_NUM];
    if (own->shape[0] > LARGEST_BATCH)
        return board_fail(b, "%s has a batch of %d, and NNIE takes %d.", stem, own->shape[0], LARGEST_BATCH);
    if (read_model(b, n, stem))
        return 1;
    if (segment->u16SrcNum != described->input_count || segment->u16DstNum != described->output_count)
        return board_fail(b, "%s.wk has other inputs or outputs. Compile this folder's nets again.", stem);
    if (check(b, HI_MPI_SVP_NNIE_GetTskBufSize((HI_U32)own->shape[0], 0, &n->model, task_bytes, 1), "HI_MPI_SVP_NNIE_GetTskBufSize", stem)
        || allocate(b, &n->task, task_bytes[0], 1, stem) || allocate(b, &n->scratch, n->model.u32TmpBufSize, 1, stem))
        return 1;
    for (int port = 0; port < described->input_count + described->output_count; port++) {
        const int is_input = port < described->input_count;
        const SVP_NNIE_NODE_S *nodes = is_input ? segment->astSrcNode : segment->astDstNode;
        SVP_BLOB_S *blobs = is_input ? n->sources : n->results;
        const int at = node_named(nodes, is_input ? segment->u16SrcNum : segment->u16DstNum, own[port].name);
        if (at < 0 || blobs[at].u32Num)
            return board_fail(b, "%s.wk has no blob %s. Compile this folder's nets again.", stem, own[port].name);
        if (bind(b, n, port, &own[port], &nodes[at], &blobs[at], stem))
            return 1;
    }
    return 0;
}

static int open_nets(board *b, const board_net *described, int net_count)
{
    runtime *r = b->runtime = calloc(1, sizeof *r + (size_t)net_count * sizeof(net));
    if (!r)
        return board_fail(b, "There is no memory for the nets.");
    r->count = net_count;
    if (!boards++ && start_system(b))
        return 1;
    for (int n = 0; n < net_count; n++)
        if (load(b, &described[n], &r->nets[n]))
            return 1;
    return 0;
}

/* Gives a board's tensor the node's shape. Both hold the same elements in the same order. */
static board_tensor shaped_like(board_tensor own, const board_tensor *on_chip)
{
    size_t stride = 1;
    for (int axis = 3; axis >= 0; stride *= (size_t)own.shape[axis--]) {
        own.shape[axis] = on_chip->shape[axis];
        own.strides[axis] = stride;
    }
    return own;
}

static HI_S32 forward(const net *n, const board_net *described)
{
    const struct timespec pause = {0, 100000};
    SVP_NNIE_FORWARD_CTRL_S control;
    SVP_NNIE_HANDLE handle = 0;
    HI_BOOL is_finished = HI_FALSE;
    memset(&control, 0, sizeof control);
    control.u32SrcNum = (HI_U32)described->input_count;
    control.u32DstNum = (HI_U32)described->output_count;
    control.enNnieId = SVP_NNIE_ID_0;
    control.stTmpBuf = n->scratch;
    control.stTskBuf = n->task;
    HI_S32 status = HI_MPI_SVP_NNIE_Forward(&handle, n->sources, &n->model, n->results, &control, HI_TRUE);
    if (status != HI_SUCCESS)
        return status;
    for (int polls = 1; (status = HI_MPI_SVP_NNIE_Query(control.enNnieId, handle, &is_finished, HI_TRUE)) == HI_ERR_SVP_NNIE_QUERY_TIMEOUT && polls < MOST_POLLS; polls++)
        nanosleep(&pause, NULL);
    return status;
}

static int run_net(board *b, const board_net *described, int number)
{
    const net *n = &((runtime *)b->runtime)->nets[number];
    const board_tensor *own = b->tensors + described->first;
    const int inputs = described->input_count, ports = inputs + described->output_count;
    HI_S32 status = flush(&n->task);
    for (int port = 0; port < ports && !status; port++) {
        const board_tensor given = shaped_like(own[port], &n->on_chip[port]);
        if (port < inputs && given.data != n->on_chip[port].data)
            board_copy(&n->on_chip[port], &given);
        status = flush(&n->memory[port]);
    }
    status = status ? status : forward(n, described);
    for (int port = inputs; port < ports && !status; port++) {
        const board_tensor wanted = shaped_like(own[port], &n->on_chip[port]);
        if (!(status = flush(&n->memory[port])))
            board_copy(&wanted, &n->on_chip[port]);
    }
    return check(b, status, "NNIE", described->stem);
}

static void close_nets(board *b)
{
    runtime *r = b->runtime;
    for (int number = 0; r && number < r->count; number++) {
        net *n = &r->nets[number];
        if (n->is_loaded)
            HI_MPI_SVP_NNIE_UnloadModel(&n->model);
        for (int port = 0; port < MOST_PORTS; port++)
            release(&n->memory[port]);
        release(&n->scratch);
        release(&n->task);
        release(&n->file);
    }
    if (r && !--boards) {
#ifndef BOARD_SHARES_SYSTEM
        HI_MPI_SYS_Exit();
        HI_MPI_VB_Exit();
#endif
    }
    free(r);
}

extern const board_runner board_nnie;
const board_runner board_nnie = {open_nets, run_net, close_nets, 0};
