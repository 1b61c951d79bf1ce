/* Writing a file that the user has named: all of it or nothing, and for that user's eyes alone.
 *
 * It is written beside its path and then renamed, so whatever goes wrong, an older file stays as it
 * was. Its mode is 0600, since it holds names from the job. A leading ~/ is the home folder, as gdb
 * does not expand it, and a symbolic link is followed.
 *
 * Never replaced: what is no regular file, a file without write permission, this process's own
 * output, and any ELF file, which may be the very core that is being read. */
#ifndef GPUMEM_BASE_NEW_FILE_H
#define GPUMEM_BASE_NEW_FILE_H

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

/* All zeros is a closed one. */
struct new_file {
    FILE *stream;    /* its errors need no checking before the commit */
    char *name;      /* as given, but for ~/ */
    char *path;      /* with links followed */
    char *temporary; /* NULL while it has no name on disk */
};

/* Fails for all that can be foreseen, so call it before pausing a job. The file is to be closed
 * either way. */
struct error *new_file_open(const char *given, struct new_file *file);
/* The error for a write to the stream's descriptor that failed with this errno. */
struct error *new_file_failure(const struct new_file *file, int code);
/* Puts the file in place, and gives its size. */
struct error *new_file_commit(struct new_file *file, uint64_t *size);
/* Drops what was not committed. */
void new_file_close(struct new_file *file);

/* The path with a leading ~/ as the home folder, if HOME is set. The caller frees it. */
char *path_from_home(const char *given);

#endif
