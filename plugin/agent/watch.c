#include "agent/watch.h"

void watch_usage(void *address, int64_t size, uint64_t allocated, uint64_t reserved, int device)
{
    (void)address, (void)size, (void)allocated, (void)reserved, (void)device;
}

void watch_out_of_memory(int64_t size, uint64_t allocated, uint64_t reserved, int device)
{
    (void)size, (void)allocated, (void)reserved, (void)device;
}
