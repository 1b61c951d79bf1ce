/* What `summary` prints for many ranks. */
#ifndef GPUMEM_OUTPUT_RANK_TABLE_H
#define GPUMEM_OUTPUT_RANK_TABLE_H

#include "ranks/roster.h"

#include <stdio.h>

/* The problems are left to the caller. */
void rank_table_print(FILE *out, const struct roster *roster);
void rank_table_print_json(FILE *out, const struct roster *roster);

#endif
