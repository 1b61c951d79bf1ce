#include "agent/system.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 200, NAP_NANOSECONDS = 20000 };

static bool locked;

void *system_map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static int64_t microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t system_time(void)
{
    static int64_t offset;
    if (!offset)
        offset = microseconds(CLOCK_REALTIME) - microseconds(CLOCK_MONOTONIC);
    return microseconds(CLOCK_MONOTONIC) + offset;
}

/* libc's nanosleep would let the thread be cancelled inside the allocator. */
void system_lock(void)
{
    for (unsigned tries = 0; __atomic_exchange_n(&locked, true, __ATOMIC_ACQUIRE); tries++) {
        if (tries < SPINS)
            __builtin_ia32_pause();
        else
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

void system_unlock(void)
{
    __atomic_store_n(&locked, false, __ATOMIC_RELEASE);
}

/* What another thread was writing at the fork is unpublished, so the child can go on from there. */
__attribute__((constructor)) static void free_lock_after_fork(void)
{
    pthread_atfork(NULL, NULL, system_unlock);
}
