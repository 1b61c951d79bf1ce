/* Streams, which are always idle, and graph capture, by which the allocator picks private pools. */
#include "stream.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "error.h"
#include "unused.h"

enum { LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

/* Never freed: streams and events that took part in a capture go on pointing at it. */
struct CUgraph_st {
    unsigned long long id;
    atomic_bool capturing;
};

struct CUstream_st {
    int priority;
    _Atomic(cudaGraph_t) graph;
};

/* The default streams are small constants rather than pointers. */
static bool is_default(cudaStream_t stream)
{
    return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaGraph_t stream_capture(cudaStream_t stream)
{
    cudaGraph_t graph = is_default(stream) ? NULL : stream->graph;
    return graph && graph->capturing ? graph : NULL;
}

void stream_join_capture(cudaStream_t stream, cudaGraph_t graph)
{
    if (!is_default(stream) && graph && graph->capturing)
        stream->graph = graph;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = LEAST_PRIORITY;
    *greatest = GREATEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *out, UNUSED unsigned flags, int priority)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail(cudaErrorMemoryAllocation);
    (*out)->priority = priority;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags)
{
    return cudaStreamCreateWithPriority(out, flags, LEAST_PRIORITY);
}

cudaError_t cudaStreamCreate(cudaStream_t *out)
{
    return cudaStreamCreateWithFlags(out, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    if (is_default(stream))
        return fail(cudaErrorInvalidValue);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority)
{
    *priority = is_default(stream) ? LEAST_PRIORITY : stream->priority;
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(UNUSED cudaStream_t stream, cudaHostFn_t function, void *data)
{
    function(data);
    return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data,
                                  UNUSED unsigned flags)
{
    callback(stream, cudaSuccess, data);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, UNUSED enum cudaStreamCaptureMode mode)
{
    static atomic_ullong captures;

    if (is_default(stream) || stream_capture(stream))
        return fail(cudaErrorIllegalState);
    cudaGraph_t graph = malloc(sizeof(*graph));
    if (!graph)
        return fail(cudaErrorMemoryAllocation);
    graph->id = ++captures;
    graph->capturing = true;
    stream->graph = graph;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    *graph = stream_capture(stream);
    if (!*graph)
        return fail(cudaErrorIllegalState);
    (*graph)->capturing = false;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    *status = stream_capture(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

#if CUDART_VERSION < 12000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id)
{
    return cudaStreamGetCaptureInfo_v2(stream, status, id, NULL, NULL, NULL);
}
/* Later toolkits' headers do the same. */
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v2
#endif

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
#if CUDART_VERSION >= 13000
                                     UNUSED const cudaGraphEdgeData **edges,
#endif
                                     size_t *dependency_count)
{
    cudaGraph_t capture = stream_capture(stream);
    if (id)
        *id = capture ? capture->id : 0;
    if (graph)
        *graph = capture;
    if (dependencies)
        *dependencies = NULL;
    if (dependency_count)
        *dependency_count = 0;
    return cudaStreamIsCapturing(stream, status);
}

/* One node, because PyTorch warns of a graph that has none. */
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    if (nodes && *count > 0)
        nodes[0] = (cudaGraphNode_t)graph;
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *out, cudaGraph_t graph,
                                          UNUSED unsigned long long flags)
{
    *out = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *out, cudaGraph_t graph,
#if CUDART_VERSION < 12000
                                 UNUSED cudaGraphNode_t *failed, UNUSED char *log,
                                 UNUSED size_t log_size)
#else
                                 UNUSED unsigned long long flags)
#endif
{
    return cudaGraphInstantiateWithFlags(out, graph, 0);
}
