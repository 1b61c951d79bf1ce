/* Writing a small ELF core of a process. */
#ifndef GPUMEM_TARGET_CORE_WRITE_H
#define GPUMEM_TARGET_CORE_WRITE_H

#include "base/new_file.h"
#include "target/target.h"

/* Fills an open file, which the caller then commits. The target stands still, and /proc/`process`
 * describes its memory: that is the job itself, or a frozen copy of it. */
struct error *core_write(struct target *target, int process, struct new_file *file);

#endif
