/* The other processes on a card, as nvidia-smi lists them. */
#ifndef GPUMEM_COMMANDS_NEIGHBOURS_H
#define GPUMEM_COMMANDS_NEIGHBOURS_H

#include "snapshot/snapshot.h"

struct neighbour {
    int pid;
    uint64_t bytes;
    const char *name;
};

struct neighbours {
    bool known; /* not for a core, or where nvidia-smi is missing, fails or hangs */
    VEC(struct neighbour) list;
    struct arena arena;
};

/* Of the card on which the snapshot's failure happened. In a container nvidia-smi may give the
 * host's pids, and then the job is among its own neighbours. */
void neighbours_find(const struct snapshot *snapshot, struct neighbours *neighbours);
void neighbours_free(struct neighbours *neighbours);

#endif
