/* The pickle that torch.cuda.memory._dump_snapshot() writes, with owners among its frames. */
#ifndef GPUMEM_OUTPUT_TORCH_SNAPSHOT_H
#define GPUMEM_OUTPUT_TORCH_SNAPSHOT_H

#include "output/holdings.h"

#include <stdio.h>

void torch_snapshot_write(FILE *out, const struct holdings *holdings);

#endif
