/* The pickle that torch.cuda.memory._dump_snapshot() writes, with owners in place of stacks.
 *
 * A block's innermost frame is its own path, with its category and tensor as the file's name. The
 * frames above are its rows in the tree of owners. */
#ifndef GPUMEM_OUTPUT_TORCH_SNAPSHOT_H
#define GPUMEM_OUTPUT_TORCH_SNAPSHOT_H

#include "output/holdings.h"

#include <stdio.h>

void torch_snapshot_write(FILE *out, const struct holdings *holdings);

#endif
