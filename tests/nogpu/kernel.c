/* Kernels do nothing, but the host code that launches them divides by what it is told of them. */
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "unused.h"

enum { BLOCKS_PER_MULTIPROCESSOR = 2, ARCHITECTURE = 80 };

/* The code that nvcc generates calls this; no header declares it for C. */
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)
void **__cudaRegisterFatBinary(UNUSED void *binary)
{
    static void *handle;
    return &handle;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, UNUSED const void *kernel)
{
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024,
        .numRegs = 32,
        .ptxVersion = ARCHITECTURE,
        .binaryVersion = ARCHITECTURE,
        .maxDynamicSharedSizeBytes = 49152,
    };
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, UNUSED const void *kernel,
                                                          UNUSED int threads, UNUSED size_t shared)
{
    *blocks = BLOCKS_PER_MULTIPROCESSOR;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   UNUSED unsigned flags)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, UNUSED CUfunction kernel,
                                                     UNUSED int threads, UNUSED size_t shared)
{
    *blocks = BLOCKS_PER_MULTIPROCESSOR;
    return CUDA_SUCCESS;
}
