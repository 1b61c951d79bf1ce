/* The engine as the plugin starts it. */
#ifndef GPUMEM_GDB_SERVE_H
#define GPUMEM_GDB_SERVE_H

#include "base/error.h"
#include "gdb/protocol.h"

/* Answers the request in the descriptors of protocol.h. A command's own failure is part of the
 * reply; an error here means that there is no reply. */
struct error *serve_gdb(void);

#endif
