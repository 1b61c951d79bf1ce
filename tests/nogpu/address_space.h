/* Device addresses. They can be read and written from the host, cost no memory until they are
 * written, and are left out of cores. All lie in one mapping, so that a million allocations do not
 * meet the kernel's limit on mappings. Thread-safe. */
#ifndef NOGPU_ADDRESS_SPACE_H
#define NOGPU_ADDRESS_SPACE_H

#include <stddef.h>

/* Returns `size` bytes aligned to at least 512, or NULL when addresses have run out. */
void *address_space_take(size_t size);

/* Gives back what address_space_take(size) returned. */
void address_space_give_back(void *start, size_t size);

/* Drops whatever small copies have written to these whole pages. */
void address_space_discard(void *start, size_t size);

#endif
