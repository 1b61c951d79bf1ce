/* gpumem summary, for many ranks. */
#ifndef GPUMEM_COMMANDS_SUMMARY_RANKS_H
#define GPUMEM_COMMANDS_SUMMARY_RANKS_H

#include "commands/call.h"

/* Answers if the call names files, a folder or a launcher, and says whether it does. */
struct error *summary_of_ranks(struct call *call, bool *answered);

#endif
