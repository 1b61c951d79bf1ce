#ifndef NOGPU_ERROR_H
#define NOGPU_ERROR_H

#include <cuda_runtime_api.h>

/* Keeps `error` for this thread's cudaGetLastError(), and returns it. */
cudaError_t fail(cudaError_t error);

#endif
