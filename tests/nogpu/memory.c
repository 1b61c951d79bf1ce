/* cudaMalloc, and cudaMallocAsync with the counters of each device's default pool. */
#include <pthread.h>
#include <stdint.h>

#include "address_space.h"
#include "card.h"
#include "device.h"
#include "error.h"
#include "region.h"
#include "unused.h"

/* A pool caches nothing, so what it has reserved is what is in use. */
struct CUmemPoolHandle_st {
    uint64_t used;
    uint64_t peak;
};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUmemPoolHandle_st pools[CARD_LIMIT];

static void pool_change(int device, int64_t bytes)
{
    cudaMemPool_t pool = &pools[device];
    pthread_mutex_lock(&pools_lock);
    pool->used += (uint64_t)bytes;
    if (pool->used > pool->peak)
        pool->peak = pool->used;
    pthread_mutex_unlock(&pools_lock);
}

static cudaError_t allocate(size_t size, enum region_kind kind, void **out)
{
    *out = NULL;
    if (size == 0)
        return cudaSuccess;

    struct region region = {.size = size, .kind = kind, .device = device_current()};
    if (!card_charge(region.device, size))
        return fail(cudaErrorMemoryAllocation);
    region.start = address_space_take(size);
    if (!region.start || !region_add(region)) {
        card_refund(region.device, size);
        return fail(cudaErrorMemoryAllocation);
    }
    if (kind == REGION_POOLED)
        pool_change(region.device, (int64_t)size);
    *out = region.start;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t size)
{
    return allocate(size, REGION_DEVICE, out);
}

cudaError_t cudaMallocManaged(void **out, size_t size, UNUSED unsigned flags)
{
    return allocate(size, REGION_DEVICE, out);
}

cudaError_t cudaMallocAsync(void **out, size_t size, UNUSED cudaStream_t stream)
{
    return allocate(size, REGION_POOLED, out);
}

cudaError_t cudaFree(void *start)
{
    if (!start)
        return cudaSuccess;

    struct region region;
    if (!region_remove(start, REGION_DEVICE | REGION_POOLED, &region))
        return fail(cudaErrorInvalidValue);
    if (region.kind == REGION_POOLED)
        pool_change(region.device, -(int64_t)region.size);
    address_space_give_back(start, region.size);
    card_refund(region.device, region.size);
    return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *start, UNUSED cudaStream_t stream)
{
    return cudaFree(start);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = card_free_bytes(device_current());
    *total_bytes = card_total_bytes();
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *address)
{
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    struct region region;
    if (!region_find(address, &region))
        return cudaSuccess;

    bool on_host = region.kind & (REGION_PINNED | REGION_REGISTERED);
    attributes->type = on_host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = region.device;
    attributes->devicePointer = (void *)address;
    attributes->hostPointer = on_host ? (void *)address : NULL;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device)
{
    if (!card_exists(device))
        return fail(cudaErrorInvalidDevice);
    *pool = &pools[device];
    return cudaSuccess;
}

static bool is_peak(enum cudaMemPoolAttr attribute)
{
    return attribute == cudaMemPoolAttrUsedMemHigh || attribute == cudaMemPoolAttrReservedMemHigh;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value)
{
    if (!is_peak(attribute) && attribute != cudaMemPoolAttrUsedMemCurrent &&
        attribute != cudaMemPoolAttrReservedMemCurrent)
        return fail(cudaErrorNotSupported);

    pthread_mutex_lock(&pools_lock);
    *(uint64_t *)value = is_peak(attribute) ? pool->peak : pool->used;
    pthread_mutex_unlock(&pools_lock);
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                    UNUSED void *value)
{
    pthread_mutex_lock(&pools_lock);
    if (is_peak(attribute))
        pool->peak = pool->used;
    pthread_mutex_unlock(&pools_lock);
    return cudaSuccess;
}
