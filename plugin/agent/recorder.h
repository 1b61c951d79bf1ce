/* Noting each allocation, free and OOM in the recording. */
#ifndef GPUMEM_AGENT_RECORDER_H
#define GPUMEM_AGENT_RECORDER_H

#include "agent/recording.h"

extern struct agent_control agent_control;

/* Fills in the event's time and stack. It may change errno. */
void recorder_note(struct recorded_event event);

#endif
