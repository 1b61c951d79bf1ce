#include "commands/call.h"

static struct error *run(struct call *call)
{
    (void)call;
    return error_new(ERROR_USAGE, "not built yet.");
}

const struct command core_command = {
    .name = "core", .summary = "Not built yet", .place = ANYWHERE, .run = run};
