/* Small copies and fills happen, so that a scalar or a list of indices survives the round trip.
 * Large ones are dropped: they would make the whole card resident. */
#include <cuda_runtime_api.h>
#include <string.h>

#include "unused.h"

enum { LARGEST_COPY = 64 << 10 };

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, UNUSED enum cudaMemcpyKind kind)
{
    if (size > 0 && size <= LARGEST_COPY)
        memmove(to, from, size);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            UNUSED cudaStream_t stream)
{
    return cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemcpyPeerAsync(void *to, UNUSED int to_device, const void *from,
                                UNUSED int from_device, size_t size, UNUSED cudaStream_t stream)
{
    return cudaMemcpy(to, from, size, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              UNUSED cudaStream_t stream)
{
    if (width * height > LARGEST_COPY)
        return cudaSuccess;
    for (size_t row = 0; row < height; row++)
        cudaMemcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width, kind);
    return cudaSuccess;
}

cudaError_t cudaMemset(void *to, int byte, size_t size)
{
    if (size > 0 && size <= LARGEST_COPY)
        memset(to, byte, size);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, UNUSED cudaStream_t stream)
{
    return cudaMemset(to, byte, size);
}
