/* Which device and context each thread is on. Every device has its primary context and no other. */
#include "device.h"

#include <cuda.h>

#include "card.h"
#include "error.h"

struct CUctx_st {
    char unused;
};

static struct CUctx_st contexts[CARD_LIMIT];
static _Thread_local int current;

int device_current(void)
{
    return current;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = card_count();
    return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    if (device != current && !card_exists(device))
        return fail(cudaErrorInvalidDevice);
    current = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *can_access, int device, int peer)
{
    *can_access = 0;
    return card_exists(device) && card_exists(peer) ? cudaSuccess : fail(cudaErrorInvalidDevice);
}

CUresult cuDeviceGetCount(int *count)
{
    *count = card_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return card_exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = 1;
    return card_exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    if (!card_exists(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = &contexts[current];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current;
    return CUDA_SUCCESS;
}
