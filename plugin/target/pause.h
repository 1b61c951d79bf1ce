/* Holding every thread of a process still.
 *
 * Threads are stopped with PTRACE_SEIZE and PTRACE_INTERRUPT, never with SIGSTOP: if gpumem dies,
 * the kernel detaches them and the job runs on. */
#ifndef GPUMEM_TARGET_PAUSE_H
#define GPUMEM_TARGET_PAUSE_H

#include "base/address.h"
#include "base/error.h"
#include "base/memory.h"

#include <signal.h>
#include <stdbool.h>

struct paused_thread {
    int id;
    int signal; /* one that was on its way to the thread, to be passed on */
    addr_t stack_pointer;
    bool stopped;
};

/* All zeros is no pause. */
struct pause {
    VEC(struct paused_thread) threads;
    sigset_t old_mask;
    bool active;
};

/* On failure nothing is left paused. */
struct error *pause_begin(int pid, struct pause *pause);
void pause_end(struct pause *pause);

/* Giving back a large job's memory takes seconds, in which it is neither alive nor a zombie. */
bool pause_is_dying(int pid);

/* Why access to `pid` failed with the errno `code`, and what mends it. */
struct error *pause_explain(int pid, int code);

#endif
