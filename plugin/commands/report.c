/* gpumem report: everything on one page. */
#include "commands/document.h"
#include "output/page/page.h"

static struct error *run(struct call *call)
{
    return document_write(call, page_write, "Open it in any browser: it needs no network.");
}

const struct command report_command = {
    .name = "report",
    .operand = "FILE.html",
    .summary = "Write one offline page with the findings, timeline, owners and blocks",
    .details = "The page holds the job's variable names and dict keys, but no tensor's contents.",
    .place = ANYWHERE,
    .reads_target = true,
    .run = run,
};
