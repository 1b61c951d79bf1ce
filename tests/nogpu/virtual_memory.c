/* The driver calls behind expandable segments. A reservation is accessible from the start, so
 * mapping has nothing to do; it is the physical allocations that fill the card. */
#include <cuda.h>
#include <stdint.h>

#include "address_space.h"
#include "card.h"
#include "device.h"
#include "region.h"
#include "unused.h"

enum { GRANULARITY = 2 << 20 };

static void *pointer_to(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity,
                                       UNUSED const CUmemAllocationProp *properties,
                                       UNUSED CUmemAllocationGranularity_flags option)
{
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, UNUSED size_t alignment,
                             UNUSED CUdeviceptr hint, UNUSED unsigned long long flags)
{
    struct region region = {
        .start = address_space_take(size),
        .size = size,
        .kind = REGION_RESERVED,
        .device = device_current(),
    };
    if (!region.start || !region_add(region))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out = (uintptr_t)region.start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, UNUSED size_t size)
{
    struct region region;
    if (!region_remove(pointer_to(start), REGION_RESERVED, &region))
        return CUDA_ERROR_INVALID_VALUE;
    address_space_give_back(region.start, region.size);
    return CUDA_SUCCESS;
}

/* A size is a multiple of the granularity, which leaves a handle's low bits for the device. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, UNUSED unsigned long long flags)
{
    int device = properties->location.id;
    if (size == 0 || size % GRANULARITY != 0 || !card_exists(device))
        return CUDA_ERROR_INVALID_VALUE;
    if (!card_charge(device, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = size + (size_t)device;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    size_t device = handle % GRANULARITY;
    card_refund((int)device, handle - device);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    address_space_discard(pointer_to(start), size);
    return CUDA_SUCCESS;
}
