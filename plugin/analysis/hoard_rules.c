/* When a holder keeps tensors that are no part of the model or its step. */
#include "analysis/rules.h"

#include "base/map.h"
#include "base/size.h"

#include <string.h>

enum { HOARD_PERCENT = 15, MANY_ITEMS = 4 };

static bool is_weight(struct block_usage use)
{
    return use.category == CATEGORY_PARAMETER || use.category == CATEGORY_BUFFER;
}

/* Whether the latest forward pass through its weights computed it. */
static bool is_of_this_step(const struct inquiry *inquiry, const struct block *block)
{
    const struct place *places = inquiry->paths->places;
    uint32_t storage = places[block->node].parent.from;
    if (paths_node(inquiry->paths, storage)->kind != NODE_STORAGE ||
        places[storage].parent.from == ROOT_NODE)
        return false;
    each_edge (edge, inquiry->paths->graph, places[storage].parent.from) {
        const struct pass *pass =
            edge->step == STEP_GRAD_FN ? passes_of(inquiry->passes, edge->to) : NULL;
        if (pass && !pass->superseded && pass->weights > 1)
            return true;
    }
    return false;
}

/* A model that only a cache's key or a suspended call still has is not the job's model. */
static bool is_loose(const struct inquiry *inquiry, const struct block *block)
{
    struct block_usage use = usage_of(inquiry->usage, block);
    unsigned lineage = inquiry->paths->places[block->node].lineage;
    if (lineage & (VIA_OPTIMIZER | VIA_TRACEBACK) || is_of_this_step(inquiry, block))
        return false;
    return use.category == CATEGORY_TENSOR || (is_weight(use) && lineage & (VIA_KEY | VIA_FRAME));
}

static uint64_t key_of_shape(const struct tensor *tensor)
{
    uint64_t key = tensor->dimensions;
    for (uint32_t i = 0; i < tensor->dimensions; i++)
        key = (key + (uint64_t)tensor->shape[i]) * 0x9e3779b97f4a7c15U;
    return key | 1;
}

/* Whether the blocks pair off, by shape, with most of the weights and little else. */
static bool copies_weights(const struct inquiry *inquiry, const block_list *loose, uint64_t bytes)
{
    CLEANUP(map_free) struct map unpaired = {0};
    uint64_t weights = 0, paired = 0, pairs = 0;
    vec_each (block, &inquiry->snapshot->blocks) {
        struct block_usage use =
            block->node != NO_NODE ? usage_of(inquiry->usage, block) : (struct block_usage){0};
        uint64_t count = 0;
        if (!use.tensor || !use.tensor->shape || !is_weight(use) || is_loose(inquiry, block))
            continue;
        map_get(&unpaired, key_of_shape(use.tensor), &count);
        map_put(&unpaired, key_of_shape(use.tensor), count + 1);
        weights += snapshot_segment_of(inquiry->snapshot, block)->device == inquiry->device->index
                       ? block->size
                       : 0;
    }
    vec_each (block, loose) {
        const struct tensor *tensor = usage_of(inquiry->usage, *block).tensor;
        uint64_t count;
        if (tensor && tensor->shape && map_get(&unpaired, key_of_shape(tensor), &count) && count) {
            map_put(&unpaired, key_of_shape(tensor), count - 1);
            paired += (*block)->size;
            pairs++;
        }
    }
    return pairs >= 2 && paired >= bytes / 10 * 9 && paired >= weights / 4;
}

/* How much of the block all the tensors on it could be showing. */
static uint64_t bytes_in_view(const struct paths *paths, const struct block *block)
{
    uint64_t bytes = 0;
    uint32_t storage = paths->places[block->node].parent.from;
    each_holder (holder, paths, storage) {
        const struct node *node = paths_node(paths, holder->from);
        const struct tensor *tensor =
            node->kind == NODE_TENSOR ? &paths->graph->tensors.items[node->detail] : NULL;
        /* A base that only its views keep shows nothing by itself. */
        bool own_holder = false;
        each_holder (above, paths, holder->from)
            own_holder |= paths_edge(paths, above->edge)->step != STEP_BASE;
        if (own_holder)
            bytes += tensor && tensor->dtype ? tensor->bytes : block->size;
        if (bytes >= block->size)
            break;
    }
    return bytes && bytes < block->size ? bytes : block->size;
}

static bool is_in_library_call(const struct paths *paths, uint32_t node)
{
    while (paths->places[node].parent.from != ROOT_NODE)
        node = paths->places[node].parent.from;
    return paths_node(paths, node)->flags & NODE_IS_LIBRARY;
}

/* One or two tensors for each of a stack of like layers are a step's state, as in a key-value cache
 * or the hidden states that a model returns. */
static bool is_per_layer(const struct paths *paths, uint64_t count)
{
    for (uint32_t node = 1; node < paths->graph->nodes.count; node++) {
        uint64_t layers = 0;
        const char *type = NULL;
        bool alike = paths_node(paths, node)->kind == NODE_CONTAINER;
        each_edge (edge, paths->graph, node) {
            const struct node *layer = paths_node(paths, edge->to);
            alike &= edge->flags & EDGE_REGISTERED && layer->flags & NODE_IS_MODULE &&
                     (!type || strcmp(type, layer->type) == 0);
            if (!alike)
                break;
            type = layer->type;
            layers++;
        }
        /* A layer here has layers of its own: a plain Sequential of Linears keeps no such state. */
        bool nested = false;
        uint32_t first = alike && layers ? graph_edges(paths->graph, node)->to : ROOT_NODE;
        for (uint32_t i = 1; first && i < paths->places[first].size; i++)
            nested |= paths_node(paths, paths->order[paths->places[first].first + i])->flags &
                      NODE_IS_MODULE;
        if (nested && (count == layers || count == layers + 1 || count == 2 * layers))
            return true;
    }
    return false;
}

static bool is_collection(const struct owner *row)
{
    return row->node_count >= MANY_ITEMS;
}

static void describe_hoard(const struct inquiry *inquiry, const struct owner *row, size_t blocks,
                           struct finding *finding)
{
    const struct place *place = &inquiry->paths->places[row->node];
    finding->problem = say(inquiry, "%s is kept outside the model and its step.",
                           say_share(inquiry, finding->bytes));
    finding->evidence =
        say(inquiry, "%s holds %s tensor%s.", row->path, count_text(blocks).text, plural(blocks));
    if (strstr(row->path, " → cache"))
        finding->advice = "Call cache_clear() on that function, and cache on a small key rather "
                          "than on tensors or models.";
    else if (strstr(row->path, "_hooks["))
        finding->advice =
            "Remove the hook with its handle's remove(), or have it keep tensor.cpu().";
    else if (place->lineage & VIA_FRAME)
        finding->advice =
            "Call close() on the generator once you are done with it, or let it run to its end.";
    else
        finding->advice =
            "Drop the items once they are used, or keep them on the CPU with tensor.cpu().";
}

bool blame_hoard(const struct inquiry *inquiry, const struct owner *row)
{
    const struct paths *paths = inquiry->paths;
    AUTO_FREE block_list all = {0}, loose = {0};
    if (!is_large(inquiry, blocks_of_row(inquiry, row, &all), HOARD_PERCENT) ||
        is_in_library_call(paths, row->node))
        return false;
    uint64_t bytes = 0, in_view = 0;
    vec_each (block, &all) {
        /* What one C++ object keeps, as DDP its buckets, is its own business. Many are not. */
        bool internal = paths->places[(*block)->node].lineage & VIA_NATIVE &&
                        (!is_collection(row) || paths->places[row->node].lineage & VIA_NATIVE);
        if (!internal && is_loose(inquiry, *block)) {
            vec_push(&loose, *block);
            bytes += (*block)->size;
            in_view += bytes_in_view(paths, *block);
        }
    }
    /* A row that only passes its bytes down leaves the blame to the one that has them. */
    bool passes_down =
        !is_collection(row) && row->child_count && row->children->bytes >= row->bytes / 10 * 9;
    if (!is_large(inquiry, bytes, HOARD_PERCENT) || passes_down)
        return false;

    struct finding finding = {.kind = FINDING_CONTAINER, .bytes = bytes, .owner = row->path};
    bool set_aside =
        paths->places[row->node].lineage & (VIA_KEY | VIA_FRAME) || strstr(row->path, " → cache");
    if (copies_weights(inquiry, &loose, bytes)) {
        finding.kind = FINDING_DUPLICATE_WEIGHTS;
        finding.problem =
            say(inquiry, "%s is a second copy of the model's weights.", say_share(inquiry, bytes));
        finding.evidence = say(inquiry, "The %s tensors of %s have the weights' own shapes.",
                               count_text(loose.count).text, row->path);
        finding.advice = "Load or keep the copy on the CPU (map_location='cpu'), and del it after "
                         "load_state_dict().";
    } else if (in_view <= bytes / 4 && (is_collection(row) || !row->child_count)) {
        finding.kind = FINDING_VIEW_PINS_STORAGE;
        finding.problem =
            say(inquiry, "%s is pinned by views of small parts of it.", say_share(inquiry, bytes));
        finding.evidence = say(inquiry, "%s shows only %s, but a view keeps its whole storage.",
                               row->path, size_text(in_view).text);
        finding.advice =
            "Keep view.clone() rather than the view; detach() still shares the storage.";
    } else if (set_aside || (is_collection(row) && !is_per_layer(paths, row->count))) {
        describe_hoard(inquiry, row, loose.count, &finding);
    } else {
        return is_collection(row);
    }
    finding.evidence = say(inquiry, "%s %s", finding.evidence, say_frees(inquiry, row));
    add_finding(inquiry, finding);
    return true;
}
