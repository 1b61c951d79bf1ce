#ifndef NOGPU_STREAM_H
#define NOGPU_STREAM_H

#include <cuda_runtime_api.h>

/* The graph that `stream` is being captured into, or NULL. */
cudaGraph_t stream_capture(cudaStream_t stream);

/* Makes `stream` part of the capture of `graph`, if that is still going on. */
void stream_join_capture(cudaStream_t stream, cudaGraph_t graph);

#endif
