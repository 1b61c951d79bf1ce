/* What the commands that turn a snapshot into a file have in common. */
#ifndef GPUMEM_COMMANDS_DOCUMENT_H
#define GPUMEM_COMMANDS_DOCUMENT_H

#include "base/new_file.h"
#include "commands/call.h"
#include "output/holdings.h"

/* Captures the call's target, has `write` fill the file that the operand names, and says so,
 * followed by the sentence `next`. A path that cannot be written costs the job no pause. */
struct error *document_write(struct call *call,
                             void (*write)(FILE *out, const struct holdings *holdings),
                             const char *next);

/* Commits a file that is filled, and says so, followed by the sentence `next`. */
struct error *document_commit(struct call *call, struct new_file *file, const char *next);

#endif
