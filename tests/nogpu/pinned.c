/* Pinned host memory: ordinary memory that cudaPointerGetAttributes() knows. */
#include <stdlib.h>

#include "device.h"
#include "error.h"
#include "region.h"
#include "unused.h"

enum { PINNED_ALIGNMENT = 512 };

static bool pin(void *start, size_t size, enum region_kind kind)
{
    return region_add(
        (struct region){.start = start, .size = size, .kind = kind, .device = device_current()});
}

cudaError_t cudaHostAlloc(void **out, size_t size, UNUSED unsigned flags)
{
    *out = NULL;
    if (size == 0)
        return cudaSuccess;

    void *start = NULL;
    if (posix_memalign(&start, PINNED_ALIGNMENT, size) != 0 || !pin(start, size, REGION_PINNED)) {
        free(start);
        return fail(cudaErrorMemoryAllocation);
    }
    *out = start;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **out, size_t size)
{
    return cudaHostAlloc(out, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *start)
{
    struct region region;
    if (start && !region_remove(start, REGION_PINNED, &region))
        return fail(cudaErrorInvalidValue);
    free(start);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *start, size_t size, UNUSED unsigned flags)
{
    return size && pin(start, size, REGION_REGISTERED) ? cudaSuccess : fail(cudaErrorInvalidValue);
}

cudaError_t cudaHostUnregister(void *start)
{
    struct region region;
    if (!region_remove(start, REGION_REGISTERED, &region))
        return fail(cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, UNUSED unsigned flags)
{
    *on_device = on_host;
    return cudaSuccess;
}
