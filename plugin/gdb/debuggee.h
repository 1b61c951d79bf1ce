/* What gdb is debugging, as a target: a local process, a core, or a process behind gdbserver. */
#ifndef GPUMEM_GDB_DEBUGGEE_H
#define GPUMEM_GDB_DEBUGGEE_H

#include "gdb/view.h"

/* Opens it even while threads run; the caller decides whether that will do. */
struct error *debuggee_open(struct view *view, struct target **target);

#endif
