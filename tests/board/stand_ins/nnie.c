/* Stands in for NNIE. The chip and the processor each see their own copy of cached memory, so a
 * missing flush gives wrong values. A .wk file here is text: a stem, two counts, and the nodes.
 */
#include "chip.h"
#include "mpi_nnie.h"

enum { FAILURE = -1, TASK_BYTES = 96, SCRATCH_BYTES = 4096, MOST_BLOCKS = 256 };

typedef struct {
    uint8_t *cached, *flushed, *on_chip;
    HI_U32 bytes;
} block;

static block blocks[MOST_BLOCKS];
static int stage, held, polls; /* stage: 1 configured, 2 pools made, 3 running */
static const SVP_BLOB_S *pending;
static HI_U32 pending_count;

__attribute__((destructor)) static void at_end(void) { MUST(held == 0 && stage < 2); }

HI_S32 HI_MPI_VB_SetConfig(const VB_CONFIG_S *pools) { MUST(stage < 2 && pools->u32MaxPoolCnt); return fails() ? FAILURE : (stage = 1, 0); }
HI_S32 HI_MPI_VB_Init(void) { MUST(stage == 1); return fails() ? FAILURE : (stage = 2, 0); }
HI_S32 HI_MPI_SYS_Init(void) { MUST(stage == 2); return fails() ? FAILURE : (stage = 3, 0); }
HI_S32 HI_MPI_SYS_Exit(void) { MUST(!held); stage -= stage == 3; return 0; }
HI_S32 HI_MPI_VB_Exit(void) { MUST(stage < 3); return stage = 0; }

static block *block_at(HI_U64 physical, size_t bytes)
{
    block *found = &blocks[(physical >> 32) - 1];
    MUST(physical >> 32 && physical % 32 == 0 && found->cached && bytes <= found->bytes);
    return found;
}

static HI_S32 allocate(HI_U64 *physical, void **start, HI_U32 bytes, int is_cached)
{
    block *b = blocks;
    MUST(stage == 3 && bytes);
    if (fails())
        return FAILURE;
    while (b->cached)
        b++;
    *start = b->cached = memset(malloc(bytes), 0x5a, bytes);
    b->flushed = memset(malloc(bytes), 0x5a, bytes);
    b->on_chip = is_cached ? memset(malloc(bytes), 0x5a, bytes) : b->cached;
    b->bytes = bytes;
    *physical = (HI_U64)(b - blocks + 1) << 32;
    return held++, 0;
}

HI_S32 HI_MPI_SYS_MmzAlloc(HI_U64 *physical, void **start, const char *name, const char *zone, HI_U32 bytes)
{
    MUST(name && !zone);
    return allocate(physical, start, bytes, 0);
}

HI_S32 HI_MPI_SYS_MmzAlloc_Cached(HI_U64 *physical, void **start, const char *name, const char *zone, HI_U32 bytes)
{
    MUST(name && !zone);
    return allocate(physical, start, bytes, 1);
}

HI_S32 HI_MPI_SYS_MmzFlushCache(HI_U64 physical, void *start, HI_U32 bytes)
{
    block *b = block_at(physical, bytes);
    MUST(start == b->cached && b->on_chip != b->cached);
    if (fails())
        return FAILURE;
    for (HI_U32 n = 0; n < bytes; n++) {
        b->on_chip[n] = b->cached[n] != b->flushed[n] ? b->cached[n] : b->on_chip[n];
        b->cached[n] = b->flushed[n] = b->on_chip[n];
    }
    return 0;
}

HI_S32 HI_MPI_SYS_MmzFree(HI_U64 physical, void *start)
{
    block *b = block_at(physical, 0);
    MUST(start == b->cached);
    free(b->on_chip == b->cached ? NULL : b->on_chip);
    free(b->cached);
    free(b->flushed);
    b->cached = NULL;
    return held--, 0;
}

HI_S32 HI_MPI_SVP_NNIE_LoadModel(const SVP_MEM_INFO_S *file, SVP_NNIE_MODEL_S *model)
{
    const char *text = (const char *)block_at(file->u64PhyAddr, file->u32Size)->on_chip;
    SVP_NNIE_SEG_S *s = model->astSeg;
    int used;
    if (fails() || sscanf(text, "%*s %d %hu %hu%n", &model->enRunMode, &s->u16SrcNum, &s->u16DstNum, &used) != 3)
        return FAILURE;
    for (int n = 0; n < s->u16SrcNum + s->u16DstNum; n++) {
        SVP_NNIE_NODE_S *node = n < s->u16SrcNum ? &s->astSrcNode[n] : &s->astDstNode[n - s->u16SrcNum];
        shape *size = &node->unShape;
        text += used;
        MUST(sscanf(text, "%31s %d %u %u %u%n", node->szName, &node->enType, &size->stWhc.u32Chn, &size->stWhc.u32Height, &size->stWhc.u32Width, &used) == 5);
    }
    model->u32NetSegNum = 1;
    model->u32TmpBufSize = SCRATCH_BYTES;
    model->stBase = *file;
    return held++, 0;
}

HI_S32 HI_MPI_SVP_NNIE_UnloadModel(SVP_NNIE_MODEL_S *model)
{
    block_at(model->stBase.u64PhyAddr, 0); /* the file must outlast the model */
    return held--, 0;
}

HI_S32 HI_MPI_SVP_NNIE_GetTskBufSize(HI_U32 batch, HI_U32 boxes, const SVP_NNIE_MODEL_S *model, HI_U32 *sizes, HI_U32 count)
{
    MUST(batch && !boxes && count == model->u32NetSegNum);
    sizes[0] = TASK_BYTES;
    return fails() ? FAILURE : 0;
}

/* Sends a blob to the test, or fills it with the answer. */
static void transfer(const SVP_BLOB_S *blob, int is_input)
{
    const int is_yvu = blob->enType == SVP_BLOB_TYPE_YVU420SP, is_bytes = is_yvu || blob->enType == SVP_BLOB_TYPE_U8;
    const size_t width = blob->unShape.stWhc.u32Width, height = blob->unShape.stWhc.u32Height;
    const size_t rows = blob->u32Num * (is_yvu ? height * 3 / 2 : height * blob->unShape.stWhc.u32Chn);
    uint8_t *row = block_at(blob->u64PhyAddr, rows * blob->u32Stride)->on_chip;
    MUST(blob->u32Stride % 32 == 0 && blob->u32Stride >= width * (is_bytes ? 1 : 4));
    for (size_t y = 0; y < rows; y++, row += blob->u32Stride)
        for (size_t x = 0; x < width; x++)
            if (is_input)
                send_float(is_bytes ? row[x] : ((int32_t *)row)[x] / 4096.0f);
            else
                ((int32_t *)row)[x] = (int32_t)(receive_float() * 4096);
}

static void check_blob(const SVP_BLOB_S *blob, const SVP_NNIE_NODE_S *node)
{
    const block *b = block_at(blob->u64PhyAddr, 0);
    MUST(blob->enType == node->enType && !memcmp(&blob->unShape, &node->unShape, sizeof(shape)));
    MUST(blob->u64VirAddr == (uintptr_t)b->cached && !memcmp(b->cached, b->flushed, b->bytes));
}

HI_S32 HI_MPI_SVP_NNIE_Forward(
    SVP_NNIE_HANDLE *handle, const SVP_BLOB_S *sources, const SVP_NNIE_MODEL_S *model,
    const SVP_BLOB_S *results, const SVP_NNIE_FORWARD_CTRL_S *control, HI_BOOL is_instant)
{
    const SVP_NNIE_SEG_S *s = model->astSeg;
    char stem[64];
    MUST(is_instant && !pending && control->u32SrcNum == s->u16SrcNum && control->u32DstNum == s->u16DstNum);
    MUST(block_at(control->stTskBuf.u64PhyAddr, TASK_BYTES)->on_chip[0] == 0);
    block_at(control->stTmpBuf.u64PhyAddr, SCRATCH_BYTES);
    if (fails())
        return FAILURE;
    sscanf((const char *)block_at(model->stBase.u64PhyAddr, 0)->on_chip, "%63s", stem);
    send_stem(stem);
    for (int n = 0; n < s->u16SrcNum; n++)
        check_blob(&sources[n], &s->astSrcNode[n]), transfer(&sources[n], 1);
    for (int n = 0; n < s->u16DstNum; n++)
        check_blob(&results[n], &s->astDstNode[n]);
    pending = results;
    pending_count = s->u16DstNum;
    return *handle = 7, 0;
}

/* The outputs come only with the third query. */
HI_S32 HI_MPI_SVP_NNIE_Query(int core, SVP_NNIE_HANDLE handle, HI_BOOL *is_finished, HI_BOOL blocks_caller)
{
    MUST(pending && core == SVP_NNIE_ID_0 && handle == 7 && blocks_caller);
    if (++polls % 3)
        return HI_ERR_SVP_NNIE_QUERY_TIMEOUT;
    for (HI_U32 n = 0; n < pending_count; n++)
        transfer(&pending[n], 0);
    pending = NULL;
    *is_finished = HI_TRUE;
    return fails() ? FAILURE : 0;
}
