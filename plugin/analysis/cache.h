/* What the allocator can do with the memory that it has cached, by its own rules. */
#ifndef GPUMEM_ANALYSIS_CACHE_H
#define GPUMEM_ANALYSIS_CACHE_H

#include "snapshot/snapshot.h"

/* Why memory that is reserved but not allocated does not serve a request. */
enum obstacle {
    OBSTACLE_SPLIT, /* in pieces that are too small */
    OBSTACLE_OTHER_STREAM,
    OBSTACLE_OTHER_POOL,   /* kept for requests of up to 1 MiB, or for those above */
    OBSTACLE_PRIVATE_POOL, /* of a CUDA graph or a MemPool */
    OBSTACLE_OVERSIZE,     /* above max_split_size */
    OBSTACLE_PENDING,      /* freed, but another stream may still be using it */
    OBSTACLE_COUNT,
};

/* For JSON, and for a person. */
const char *obstacle_key(enum obstacle obstacle);
const char *obstacle_text(enum obstacle obstacle);

struct fit {
    uint64_t rounded;          /* the request as the allocator takes it */
    uint64_t segment;          /* what it asks the card for if the cache cannot serve it */
    const struct block *block; /* the best fit in the cache, or NULL */
    uint64_t unusable[OBSTACLE_COUNT];
    uint64_t largest_piece; /* of those that are too small */
};

struct fit cache_fit(const struct snapshot *snapshot, int device, addr_t stream, uint64_t size);
/* A failure does not record its stream. This is the default one, unless the cache could have served
 * that; then another that it could not, or one that has no segment. */
addr_t cache_failing_stream(const struct snapshot *snapshot, int device, uint64_t size);
bool cache_is_expandable(const struct snapshot *snapshot, int device);

/* What torch.cuda.empty_cache() would give back from the segment. */
uint64_t cache_releasable(const struct snapshot *snapshot, const struct segment *segment);

#endif
