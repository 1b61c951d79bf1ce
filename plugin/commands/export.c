/* gpumem export: a snapshot for PyTorch's own viewers. */
#include "commands/document.h"
#include "output/torch_snapshot.h"

static struct error *run(struct call *call)
{
    return document_write(call, torch_snapshot_write, "Drop it on pytorch.org/memory_viz.");
}

const struct command export_command = {
    .name = "export",
    .operand = "FILE.pickle",
    .summary = "Write a snapshot for PyTorch's memory_viz, with owners and any recording",
    .details = "It has the format of torch.cuda.memory._dump_snapshot(). Above its stack, a block\n"
               "has its rows of `gpumem owners`, so PyTorch's flame graph groups by owner.",
    .place = ANYWHERE,
    .reads_target = true,
    .run = run,
};
