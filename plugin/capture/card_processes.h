/* The processes on the job's cards, as nvidia-smi lists them. */
#pragma once

#include "snapshot/snapshot.h"
#include "target/target.h"

/* Adds them to a snapshot that has just been taken of a live job, with the holders. This can take
 * seconds, so the job should have been resumed. */
void card_processes_read(struct snapshot *snapshot);

/* For a job that has run on since it was read. nvidia-smi's figure for it is compared with what the
 * allocator had reserved then, so this drops the figure where that has changed, or where `job` is
 * NULL because the process can no longer be read. */
void card_processes_recheck(struct target *job, struct snapshot *snapshot);
