#include "snapshot/outside.h"

#include <stddef.h>

const char *library_name(enum library_kind kind)
{
    static const char *const names[LIBRARY_KIND_COUNT] = {
        [LIBRARY_NCCL] = "NCCL",
        [LIBRARY_JAX] = "JAX",
        [LIBRARY_TENSORFLOW] = "TensorFlow",
        [LIBRARY_CUPY] = "CuPy",
        [LIBRARY_ONNX_RUNTIME] = "ONNX Runtime",
        [LIBRARY_TENSORRT] = "TensorRT",
    };
    return names[kind];
}

const char *const memory_kind_names[] = {
    [MEMORY_DEDICATED] = "dedicated",
    [MEMORY_INTEGRATED] = "integrated",
    [MEMORY_COHERENT] = "coherent",
};

bool memory_is_shared(enum memory_kind kind)
{
    return kind == MEMORY_INTEGRATED || kind == MEMORY_COHERENT;
}

const char *memory_sharing_text(enum memory_kind kind)
{
    return kind == MEMORY_INTEGRATED ? "shares the host's memory"
                                     : "may share its memory with the host";
}

const char *memory_host_command(enum memory_kind kind)
{
    return kind == MEMORY_INTEGRATED ? "free -h" : "numastat -m";
}
