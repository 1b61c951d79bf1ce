/* Classes, written in Python, that the rest must know of. */
#include "holders/python/dict.h"
#include "holders/python/frame.h"
#include "holders/python/value.h"

#include <string.h>

enum { TYPE_FINALIZER = 392, MAX_NAME = 256, MAX_BASES = 256 };

static const struct {
    const char *name, *module;
    enum trait trait;
} traits[] = {
    {"Module", "torch.nn.", TRAIT_MODULE},
    {"Sequential", "torch.nn.", TRAIT_SEQUENTIAL},
    {"ModuleDict", "torch.nn.", TRAIT_KEYED_MODULE},
    {"ParameterDict", "torch.nn.", TRAIT_KEYED_MODULE},
    {"Parameter", "torch.nn.", TRAIT_PARAMETER},
    {"Optimizer", "torch.optim", TRAIT_OPTIMIZER},
    {"WeakKeyDictionary", "weakref", TRAIT_WEAK_KEYED},
    {"WeakIdKeyDictionary", "torch.utils.weak", TRAIT_WEAK_KEYED},
};

/* Code that uses no attribute and no global but a built-in has nowhere to put anything. */
static bool could_store(struct python *python, addr_t function)
{
    addr_t code = target_word(python->target, function + python->layout.function.code);
    if (!python_is(python, function, FAMILY_FUNCTION) || code_is_library(python, code))
        return false;
    addr_t names = target_word(python->target, code + python->layout.code.used_names);
    for (uint64_t i = 0; i < python_tuple_size(python, names); i++) {
        CLEANUP(text_free) struct text name = {0};
        python_add_string(python, python_tuple_item(python, names, i), &name);
        if (!python_global(python, "builtins", text_string(&name)))
            return true;
    }
    return target_word(python->target, function + python->layout.function.closure);
}

static unsigned find_traits(struct python *python, const struct python_type *type)
{
    unsigned found = 0;
    struct target *target = python->target;
    addr_t mro = target_word(target, type->address + TYPE_MRO);
    uint64_t count = target_word(target, mro + OBJECT_SIZE);
    for (uint64_t i = 0; i < count && i < MAX_BASES; i++) {
        addr_t base = target_word(target, mro + python->layout.tuple_items + 8 * i);
        char name[MAX_NAME];
        target_read_string(target, target_word(target, base + TYPE_NAME), name, sizeof name);
        if (target_word(target, base + TYPE_FINALIZER) &&
            could_store(python, dict_get(python, target_word(target, base + TYPE_DICT), "__del__")))
            found |= TRAIT_FINALIZER;
        for (size_t t = 0; t < LENGTH(traits); t++) {
            if (strcmp(name, traits[t].name) != 0)
                continue;
            CLEANUP(text_free) struct text module = {0};
            addr_t dict = target_word(target, base + TYPE_DICT);
            python_add_string(python, dict_get(python, dict, "__module__"), &module);
            found |= starts_with(text_string(&module), traits[t].module) ? traits[t].trait : 0;
        }
    }
    return found;
}

unsigned python_traits(struct python *python, const struct python_type *type)
{
    uint64_t found = 0;
    if (type->on_heap && !map_get(&python->traits, type->address, &found)) {
        found = find_traits(python, type);
        map_put(&python->traits, type->address, found);
    }
    return found;
}
