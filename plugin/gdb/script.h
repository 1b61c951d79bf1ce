/* Writing gpumem.gdb. */
#ifndef GPUMEM_GDB_SCRIPT_H
#define GPUMEM_GDB_SCRIPT_H

#include "base/error.h"

#include <stdio.h>

#define SCRIPT_OPTION "--write-gdb-script"

/* Copies the template, filling in the plugin's path and a definition of each command. */
struct error *script_write(const char *template_path, FILE *out);

/* The absolute path of the file `name` beside the engine, which the caller frees. */
struct error *script_find_beside_engine(const char *name, char **path);

#endif
