/* Writing gpumem.gdb. */
#ifndef GPUMEM_GDB_SCRIPT_H
#define GPUMEM_GDB_SCRIPT_H

#include "base/error.h"

#include <stdio.h>

#define SCRIPT_OPTION "--write-gdb-script"

/* Copies the template, filling in the plugin's path and a definition of each command. */
struct error *script_write(const char *template_path, FILE *out);

#endif
