/* Where the guard is or can go, and the slots that lead to it.
 *
 * Nothing is mapped or called in the job. The code goes into the unused end of a library's last
 * text page, and its state into that of a last data page. */
#ifndef GPUMEM_GUARD_PLACE_H
#define GPUMEM_GUARD_PLACE_H

#include "guard/layout.h"
#include "target/module.h"

enum { MAX_HOOK_SLOTS = 4 };

struct guard_place {
    struct {
        addr_t slots[MAX_HOOK_SLOTS];
        size_t count;
    } hooks[GUARD_HOOKS];
    addr_t code;
    struct guard_header header; /* as it is to be */
    bool written;               /* the code is there already, and a thread may be inside it */
};

/* Finds the guard that the slots of `library`, libc10_cuda, lead to now. */
bool guard_place_in_use(struct target *target, const struct module *library,
                        struct guard_place *place);
/* That one, or one that was left behind, or else room for a new one. The library is relocated. */
struct error *guard_place_find(struct target *target, const struct module *library,
                               struct guard_place *place);

#endif
