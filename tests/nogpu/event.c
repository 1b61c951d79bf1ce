/* Events. They complete at once, unless the job asks for a stream that lags behind. */
#include <stdatomic.h>
#include <stdlib.h>

#include "card.h"
#include "error.h"
#include "stream.h"
#include "unused.h"

struct CUevent_st {
    atomic_bool outstanding;
    /* The capture that it was recorded in, which spreads to each stream that waits for it. */
    _Atomic(cudaGraph_t) graph;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, UNUSED unsigned flags)
{
    *out = calloc(1, sizeof(**out));
    return *out ? cudaSuccess : fail(cudaErrorMemoryAllocation);
}

cudaError_t cudaEventCreate(cudaEvent_t *out)
{
    return cudaEventCreateWithFlags(out, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    event->outstanding = true;
    event->graph = stream_capture(stream);
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, UNUSED unsigned flags)
{
    return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return event->outstanding && card_events_pending() ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    event->outstanding = false;
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, UNUSED cudaEvent_t start,
                                 UNUSED cudaEvent_t end)
{
    *milliseconds = 0;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, UNUSED unsigned flags)
{
    stream_join_capture(stream, event->graph);
    return cudaSuccess;
}
