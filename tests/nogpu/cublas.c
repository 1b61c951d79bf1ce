/* The cuBLAS calls whose results PyTorch reads. Handles must differ from each other, because
 * PyTorch keeps one workspace for each pair of handle and stream. */
#include <cublasLt.h>
#include <cublas_v2.h>
#include <stdlib.h>

#include "unused.h"

struct cublasContext {
    cublasMath_t math_mode;
    cublasPointerMode_t pointer_mode;
};

cublasStatus_t cublasCreate(cublasHandle_t *out)
{
    *out = calloc(1, sizeof(**out));
    return *out ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    handle->math_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t *mode)
{
    *mode = handle->math_mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode)
{
    handle->pointer_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t *mode)
{
    *mode = handle->pointer_mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *out)
{
    cublasHandle_t handle;
    cublasStatus_t status = cublasCreate(&handle);
    *out = (cublasLtHandle_t)handle;
    return status;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    return cublasDestroy((cublasHandle_t)handle);
}

size_t cublasLtGetVersion(void)
{
    return CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100 + CUBLAS_VER_PATCH;
}

cublasStatus_t
cublasLtMatmulAlgoGetHeuristic(UNUSED cublasLtHandle_t handle,
                               UNUSED cublasLtMatmulDesc_t operation,
                               UNUSED cublasLtMatrixLayout_t a, UNUSED cublasLtMatrixLayout_t b,
                               UNUSED cublasLtMatrixLayout_t c, UNUSED cublasLtMatrixLayout_t d,
                               UNUSED cublasLtMatmulPreference_t preference, UNUSED int wanted,
                               cublasLtMatmulHeuristicResult_t results[], int *found)
{
    results[0] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_SUCCESS};
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
}
