#ifndef GPUMEM_RANKS_ORIGIN_H
#define GPUMEM_RANKS_ORIGIN_H

#include "snapshot/snapshot.h"
#include "target/target.h"

/* Which host and rank the job is, and the time. Strings go into the snapshot's arena. */
void origin_read(struct target *target, struct snapshot *snapshot);

#endif
