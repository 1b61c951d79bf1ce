/* Every range of addresses that the runtime knows about. Thread-safe. */
#ifndef NOGPU_REGION_H
#define NOGPU_REGION_H

#include <stdbool.h>
#include <stddef.h>

/* Bits, so that a call can accept several kinds. */
enum region_kind {
    REGION_DEVICE = 1 << 0,     /* cudaMalloc */
    REGION_POOLED = 1 << 1,     /* cudaMallocAsync */
    REGION_RESERVED = 1 << 2,   /* cuMemAddressReserve */
    REGION_PINNED = 1 << 3,     /* cudaHostAlloc */
    REGION_REGISTERED = 1 << 4, /* cudaHostRegister */
};

struct region {
    char *start;
    size_t size;
    enum region_kind kind;
    int device;
};

/* Fails if the region overlaps a known one. */
bool region_add(struct region region);

/* Finds the region that contains `address`. */
bool region_find(const void *address, struct region *out);

/* Forgets the region that begins at `start`, provided that it is one of `kinds`. */
bool region_remove(const void *start, unsigned kinds, struct region *out);

#endif
