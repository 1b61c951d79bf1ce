#include "history/history.h"

#include "history/agent.h"

void history_read(struct python *python, struct snapshot *snapshot)
{
    struct agent agent = agent_find(python->target);
    agent_read(python, &agent, snapshot);
}
