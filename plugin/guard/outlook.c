/* Whether the guard can be installed now, later or never. */
#include "guard/environment.h"
#include "guard/guard.h"

#include <string.h>

/* CUDA's lazy initialisation calls this just before it sets up the allocator. By then the backend
 * is chosen for good. */
#define START_SYMBOL "_ZN3c104cuda28device_count_ensure_non_zeroEv"
#define CHECK_ENV_SYMBOL "_ZN3c105utils9check_envEPKc"
#define NO_CACHING "PYTORCH_NO_CUDA_MEMORY_CACHING"

static bool caching_is_off(struct target *target, const struct allocator *allocator)
{
    /* The variable is read once, at the first allocation. */
    for (size_t i = 0; i < allocator->device_count; i++) {
        struct device device;
        if (allocator_read_counters(target, allocator, (int)i, &device) && device.peak_reserved)
            return false;
    }
    const char *value = environment_get(target, NO_CACHING);
    if (!value)
        return false;
    /* Before c10 had check_env, any value switched caching off, even 0. */
    struct module c10;
    return strcmp(value, "1") == 0 || !module_find(target, "libc10.so", &c10) ||
           !module_symbol(target, &c10, CHECK_ENV_SYMBOL);
}

struct error *guard_look(struct target *target, struct guard_outlook *outlook)
{
    *outlook = (struct guard_outlook){.timing = GUARD_AWAITS_LIBRARY};
    struct allocator *allocator = &outlook->allocator;
    struct error *error = allocator_find(target, allocator);
    /* libc10 alone may be the beginning of a CUDA build. */
    bool cpu_build =
        allocator->state == ALLOCATOR_NO_CUDA && module_mapping(target, "libtorch_cpu.so");
    if (cpu_build || allocator->state == ALLOCATOR_UNREADABLE ||
        allocator->state == ALLOCATOR_OTHER_BACKEND)
        return error;
    error_free(error);

    if (allocator->state == ALLOCATOR_LOADING) {
        outlook->timing = GUARD_AWAITS_START;
        outlook->start = module_symbol(target, &allocator->library, START_SYMBOL);
        if (!outlook->start)
            return error_new(ERROR_TARGET, "this build of PyTorch starts CUDA in a way that is new "
                                           "to gpumem.\nSet the breakpoint after `import torch`.");
    } else if (allocator->state >= ALLOCATOR_UNINITIALISED) {
        outlook->timing = GUARD_NOW;
        if (caching_is_off(target, allocator))
            return error_new(ERROR_TARGET,
                             "%s has caching switched off, so its allocator counts nothing.\n"
                             "Run the job without " NO_CACHING ".",
                             target->name);
    }
    return NULL;
}
