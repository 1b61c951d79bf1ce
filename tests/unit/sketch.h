/* Snapshots built by hand. */
#ifndef GPUMEM_TESTS_SKETCH_H
#define GPUMEM_TESTS_SKETCH_H

#include "snapshot/snapshot.h"

struct sketched_edge {
    uint32_t from;
    struct edge edge;
};

struct sketch {
    struct snapshot snapshot;
    VEC(struct sketched_edge) edges;
    uint32_t main; /* the namespace of __main__ */
};

void sketch_begin(struct sketch *sketch);
uint32_t sketch_node(struct sketch *sketch, enum node_kind kind, const char *type);
/* With a storage and a block of its own, which are the next two nodes. */
uint32_t sketch_tensor(struct sketch *sketch, uint64_t size);
void sketch_edge(struct sketch *sketch, uint32_t from, struct edge edge);
void sketch_global(struct sketch *sketch, const char *name, uint32_t node);
/* The snapshot is then ready, and is all that there is to free. */
void sketch_end(struct sketch *sketch);

#endif
