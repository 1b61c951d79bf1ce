#include "commands/call.h"

static struct error *run(struct call *call)
{
    (void)call;
    return error_new(ERROR_USAGE, "not built yet.");
}

const struct command save_command = {
    .name = "save", .summary = "Not built yet", .place = ANYWHERE, .run = run};
