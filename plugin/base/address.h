#ifndef GPUMEM_BASE_ADDRESS_H
#define GPUMEM_BASE_ADDRESS_H

#include <stdint.h>

/* An address in the target or on its GPU, never in this process. */
typedef uint64_t addr_t;

#endif
