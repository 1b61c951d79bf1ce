#include "target/core_write.h"

struct error *core_write(struct target *target, int process, struct new_file *file)
{
    (void)target, (void)process, (void)file;
    return error_new(ERROR_USAGE, "not built yet.");
}
