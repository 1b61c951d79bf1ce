#include "guard/environment.h"

#include "base/text.h"
#include "guard/imports.h"

#include <string.h>

enum { MAX_VARIABLES = 65536, MAX_VARIABLE = 16384 };

/* A program that uses `environ` has its own copy, and libc's GOT says which one counts. */
static addr_t find_environ(struct target *target)
{
    struct module libc;
    if (!module_find(target, "libc.so", &libc) && !module_find(target, "libc-2.", &libc))
        return 0;
    addr_t slot;
    return imports_find_slots(target, &libc, "__environ", &slot, 1)
               ? target_word(target, slot)
               : module_symbol(target, &libc, "environ");
}

char *environment_get(struct target *target, const char *name)
{
    addr_t variables = target_word(target, find_environ(target));
    size_t length = strlen(name);
    for (size_t i = 0; variables && i < MAX_VARIABLES; i++) {
        addr_t variable = target_word(target, variables + 8 * i);
        char text[MAX_VARIABLE];
        if (!variable)
            break;
        if (target_read_string(target, variable, text, sizeof text) && starts_with(text, name) &&
            text[length] == '=')
            return arena_string(&target->arena, text + length + 1);
    }
    return NULL;
}
