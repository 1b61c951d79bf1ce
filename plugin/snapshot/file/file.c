#include "snapshot/file/file.h"

struct error *snapshot_save(const struct snapshot *snapshot, bool redact, struct new_file *file)
{
    (void)snapshot, (void)redact, (void)file;
    return error_new(ERROR_USAGE, "not built yet.");
}

struct error *snapshot_load(const char *path, struct snapshot *snapshot)
{
    (void)path, (void)snapshot;
    return error_new(ERROR_USAGE, "not built yet.");
}

struct error *snapshot_load_head(const char *path, struct snapshot *snapshot)
{
    return snapshot_load(path, snapshot);
}
