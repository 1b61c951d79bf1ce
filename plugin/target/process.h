/* A live process on this machine as a target. */
#ifndef GPUMEM_TARGET_PROCESS_H
#define GPUMEM_TARGET_PROCESS_H

#include "target/target.h"

/* For `--pid`. The process runs on until target_pause, and again after target_resume. */
struct error *process_open(int pid, struct target **target);

/* For a process that a debugger keeps stopped. `memory` is its /proc/PID/mem, which the target
 * takes over, and `maps` the text of its /proc/PID/maps. */
struct target *process_adopt(int pid, int memory, const char *maps);

#endif
