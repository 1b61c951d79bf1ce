/* Writing gpumem.gdb. */
#ifndef GPUMEM_GDB_SCRIPT_H
#define GPUMEM_GDB_SCRIPT_H

#include "base/error.h"

#include <stdio.h>

/* Copies the template, filling in the plugin's path and a definition of each command. `plugin` is
 * NULL for the one that came with this engine. */
struct error *script_write(const char *plugin, FILE *out);

#endif
