/* The settings under which the allocator calls no hook. `run` looks before the job starts, and the
 * agent when a process ends, since a program may set them for itself. */
#ifndef GPUMEM_AGENT_WATCH_OBSTACLE_H
#define GPUMEM_AGENT_WATCH_OBSTACLE_H

#include "agent/watch_protocol.h"

#include <stdlib.h>
#include <string.h>

/* KIND_ASYNC, KIND_NO_CACHING, or KIND_COUNT for none. */
static inline enum watch_kind watch_obstacle(void)
{
    const char *settings = getenv("PYTORCH_CUDA_ALLOC_CONF");
    settings = settings ? settings : getenv("PYTORCH_ALLOC_CONF");
    if (settings && strstr(settings, "cudaMallocAsync"))
        return KIND_ASYNC;
    const char *off = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    return off && strcmp(off, "1") == 0 ? KIND_NO_CACHING : KIND_COUNT;
}

#endif
