/* Driver functions that are looked up by name instead of being linked. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

#include "unused.h"

/* Callers leave out the suffix that cuda.h gives to a function's current revision. */
static void *find(const char *name)
{
    static const char *const suffixes[] = {"", "_v2", "_v3", "_v4"};

    for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++) {
        char symbol[128];
        snprintf(symbol, sizeof(symbol), "%s%s", name, suffixes[i]);
        void *function = dlsym(RTLD_DEFAULT, symbol);
        if (function)
            return function;
    }
    return NULL;
}

#if CUDART_VERSION < 12000
CUresult cuGetProcAddress(const char *name, void **function, UNUSED int version,
                          UNUSED cuuint64_t flags)
{
    *function = find(name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function,
                                    UNUSED unsigned long long flags)
{
    *function = find(name);
    return *function ? cudaSuccess : cudaErrorSymbolNotFound;
}
#else
CUresult cuGetProcAddress(const char *name, void **function, UNUSED int version,
                          UNUSED cuuint64_t flags, CUdriverProcAddressQueryResult *result)
{
    *function = find(name);
    if (result)
        *result = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

static cudaError_t answer(const char *name, void **function,
                          enum cudaDriverEntryPointQueryResult *result)
{
    *function = find(name);
    if (result)
        *result = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function,
                                    UNUSED unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *result)
{
    return answer(name, function, result);
}
#endif

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function,
                                             UNUSED unsigned version,
                                             UNUSED unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *result)
{
    return answer(name, function, result);
}
#endif

/* cuDNN, cuFFT and the like carry a real CUDA runtime of their own, which starts by asking for the
 * driver's private tables. Refusing makes them report an error where they would crash. */
CUresult cuGetExportTable(const void **table, UNUSED const CUuuid *id)
{
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}
