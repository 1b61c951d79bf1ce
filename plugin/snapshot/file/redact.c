#include "snapshot/file/redact.h"

#include "analysis/spell.h"
#include "base/map.h"
#include "base/text.h"

#include <string.h>

struct alias {
    const char *key, *name;
};

struct aliases {
    struct map places;
    VEC(struct alias) list;
    struct arena *arena;
};

static const char *alias_of(struct aliases *aliases, const char *key)
{
    uint64_t hash = map_hash_string(key), place;
    for (; aliases->list.items && map_get(&aliases->places, hash, &place); hash += 2)
        if (strcmp(aliases->list.items[place].key, key) == 0)
            return aliases->list.items[place].name;
    map_put(&aliases->places, hash, aliases->list.count);
    /* An underscore makes a path dearer, and the owners are to stay the same. */
    const char *name =
        arena_format(aliases->arena, "%s#%zu", key[0] == '_' ? "_" : "", aliases->list.count + 1);
    vec_push(&aliases->list, (struct alias){key, name});
    return name;
}

static bool opens_namespace(enum step step)
{
    return step == STEP_NAMESPACE || (step >= STEP_MAIN && step <= STEP_LIBRARY_MODULE);
}

/* Whether a path would show the edge's name in brackets. */
static bool is_key(const struct edge *edge, bool in_namespace)
{
    if (edge->step == STEP_LITERAL)
        return true;
    if (edge->step == STEP_STRING && !in_namespace)
        return true;
    return (edge->step == STEP_STRING || edge->step == STEP_ATTRIBUTE) &&
           !spell_is_identifier(edge->name);
}

struct edge *redact_edges(const struct graph *graph, struct arena *arena)
{
    /* An object that is its own __dict__ is read by key as well, so its names are keys. */
    AUTO_FREE bool *is_namespace = allocate(graph->nodes.count, sizeof *is_namespace);
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        each_edge (edge, graph, node)
            is_namespace[edge->to] |= opens_namespace(edge->step) && edge->to != node;

    struct edge *edges = allocate(graph->edges.count, sizeof *edges);
    struct aliases aliases = {.arena = arena};
    for (uint32_t node = 0; node < graph->nodes.count; node++) {
        each_edge (edge, graph, node) {
            struct edge *copy = &edges[edge - graph->edges.items];
            *copy = *edge;
            if (is_key(edge, is_namespace[node]))
                copy->name = alias_of(&aliases, edge->name);
        }
    }
    map_free(&aliases.places);
    free_indirect(&aliases.list);
    return edges;
}
