/* The part of HiSilicon's interface that a board's program uses, as its reference describes it. */
#ifndef STAND_IN_NNIE_H
#define STAND_IN_NNIE_H
#include <stdint.h>

typedef int32_t HI_S32, SVP_NNIE_HANDLE;
typedef uint32_t HI_U32;
typedef unsigned long long HI_U64;
typedef enum { HI_FALSE, HI_TRUE } HI_BOOL;
enum { HI_SUCCESS, SVP_NNIE_MAX_NET_SEG_NUM = 8, HI_ERR_SVP_NNIE_QUERY_TIMEOUT = -2 };
enum { SVP_NNIE_RUN_MODE_CHIP, SVP_NNIE_ID_0 = 0 };
enum { SVP_BLOB_TYPE_S32, SVP_BLOB_TYPE_U8, SVP_BLOB_TYPE_YVU420SP, SVP_BLOB_TYPE_VEC_S32 = 4 };

typedef struct { HI_U64 u64PhyAddr, u64VirAddr; HI_U32 u32Size; } SVP_MEM_INFO_S;
typedef union { struct { HI_U32 u32Width, u32Height, u32Chn; } stWhc; } shape;
typedef struct { int enType; shape unShape; char szName[32]; } SVP_NNIE_NODE_S;
typedef struct { int enType; HI_U32 u32Stride, u32Num; HI_U64 u64VirAddr, u64PhyAddr; shape unShape; } SVP_BLOB_S;
typedef struct { uint16_t u16SrcNum, u16DstNum; SVP_NNIE_NODE_S astSrcNode[16], astDstNode[16]; } SVP_NNIE_SEG_S;
typedef struct { int enRunMode; HI_U32 u32TmpBufSize, u32NetSegNum; SVP_NNIE_SEG_S astSeg[1]; SVP_MEM_INFO_S stBase; } SVP_NNIE_MODEL_S;
typedef struct { HI_U32 u32SrcNum, u32DstNum, u32NetSegId; int enNnieId; SVP_MEM_INFO_S stTmpBuf, stTskBuf; } SVP_NNIE_FORWARD_CTRL_S;
typedef struct { HI_U32 u32MaxPoolCnt; struct { HI_U64 u64BlkSize; HI_U32 u32BlkCnt; } astCommPool[16]; } VB_CONFIG_S;

HI_S32 HI_MPI_VB_SetConfig(const VB_CONFIG_S *), HI_MPI_VB_Init(void), HI_MPI_VB_Exit(void);
HI_S32 HI_MPI_SYS_Init(void), HI_MPI_SYS_Exit(void);
HI_S32 HI_MPI_SYS_MmzAlloc(HI_U64 *, void **, const char *, const char *, HI_U32);
HI_S32 HI_MPI_SYS_MmzAlloc_Cached(HI_U64 *, void **, const char *, const char *, HI_U32);
HI_S32 HI_MPI_SYS_MmzFlushCache(HI_U64, void *, HI_U32), HI_MPI_SYS_MmzFree(HI_U64, void *);
HI_S32 HI_MPI_SVP_NNIE_LoadModel(const SVP_MEM_INFO_S *, SVP_NNIE_MODEL_S *);
HI_S32 HI_MPI_SVP_NNIE_UnloadModel(SVP_NNIE_MODEL_S *);
HI_S32 HI_MPI_SVP_NNIE_GetTskBufSize(HI_U32, HI_U32, const SVP_NNIE_MODEL_S *, HI_U32 *, HI_U32);
HI_S32 HI_MPI_SVP_NNIE_Forward(
    SVP_NNIE_HANDLE *, const SVP_BLOB_S *, const SVP_NNIE_MODEL_S *, const SVP_BLOB_S *,
    const SVP_NNIE_FORWARD_CTRL_S *, HI_BOOL);
HI_S32 HI_MPI_SVP_NNIE_Query(int, SVP_NNIE_HANDLE, HI_BOOL *, HI_BOOL);
#endif
