#include "commands/call.h"

static struct error *run(struct call *call)
{
    (void)call;
    return error_new(ERROR_USAGE, "not built yet.");
}

const struct command timeline_command = {
    .name = "timeline", .summary = "Not built yet", .place = ANYWHERE, .run = run};
