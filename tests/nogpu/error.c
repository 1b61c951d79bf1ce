#include "error.h"

#include <cuda.h>

struct wording {
    cudaError_t error;
    const char *name;
    const char *text;
};

#define WORDING(error, text) {error, #error, text}

static const struct wording wordings[] = {
    WORDING(cudaSuccess, "no error"),
    WORDING(cudaErrorInvalidValue, "invalid argument"),
    WORDING(cudaErrorMemoryAllocation, "out of memory"),
    WORDING(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    WORDING(cudaErrorInvalidDevice, "invalid device ordinal"),
    WORDING(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    WORDING(cudaErrorNotReady, "device not ready"),
    WORDING(cudaErrorNotSupported, "operation not supported by the host-memory runtime"),
    WORDING(cudaErrorUnknown, "unknown error"),
};

static _Thread_local cudaError_t last_error;

static const struct wording *wording_of(cudaError_t error)
{
    const struct wording *wording = wordings;
    while (wording->error != error && wording->error != cudaErrorUnknown)
        wording++;
    return wording;
}

cudaError_t fail(cudaError_t error)
{
    last_error = error;
    return error;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error)
{
    return wording_of(error)->name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return wording_of(error)->text;
}

/* The driver gives the errors above the same numbers as the runtime does. */

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = cudaGetErrorName((cudaError_t)error);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = cudaGetErrorString((cudaError_t)error);
    return CUDA_SUCCESS;
}
