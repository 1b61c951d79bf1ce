#include "snapshot/graph.h"

#include <stdlib.h>

struct edge *graph_edges(const struct graph *graph, uint32_t node)
{
    return graph->edges.items ? graph->edges.items + graph->nodes.items[node].first_edge : NULL;
}

struct edge *graph_edges_end(const struct graph *graph, uint32_t node)
{
    struct edge *first = graph_edges(graph, node);
    return first ? first + graph->nodes.items[node].edge_count : NULL;
}

bool graph_is_scalar(const struct graph *graph, uint32_t node)
{
    if (graph->nodes.items[node].kind != NODE_TENSOR)
        return false;
    const struct tensor *tensor = &graph->tensors.items[graph->nodes.items[node].detail];
    return tensor->shape && !tensor->dimensions;
}

bool step_has_name(enum step step)
{
    return step != STEP_INDEX && step != STEP_OBJECT && step != STEP_RUNNING_FRAME;
}

bool step_is_item(enum step step)
{
    return step == STEP_INDEX || step == STEP_STRING || step == STEP_LITERAL || step == STEP_OBJECT;
}

void graph_free(struct graph *graph)
{
    free(graph->nodes.items);
    free(graph->edges.items);
    free(graph->tensors.items);
    *graph = (struct graph){0};
}
