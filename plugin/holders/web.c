#include "holders/web.h"

#include <stdlib.h>

void web_init(struct web *web)
{
    *web = (struct web){0};
    vec_push(&web->nodes, (struct web_node){.type = "", .references = NOT_COUNTED});
}

void web_free(struct web *web)
{
    free(web->nodes.items);
    free(web->links.items);
    free(web->roots.items);
    map_free(&web->by_address);
}

uint32_t web_find(const struct web *web, addr_t address)
{
    uint64_t node = ROOT_NODE;
    map_get(&web->by_address, address, &node);
    return node;
}

uint32_t web_add(struct web *web, struct web_node node)
{
    web->overflowed |= web->nodes.count >= MAX_WEB_NODES;
    if (web->overflowed)
        return ROOT_NODE;
    map_put(&web->by_address, node.address, web->nodes.count);
    vec_push(&web->nodes, node);
    return web->nodes.count - 1;
}

void web_begin(struct web *web, uint32_t node, bool opaque)
{
    web->current = node;
    web->opaque = opaque;
    web->nodes.items[node].first_link = web->links.count;
}

void web_end(struct web *web)
{
    struct web_node *node = &web->nodes.items[web->current];
    node->link_count = web->links.count - node->first_link;
    web->current = ROOT_NODE;
    web->opaque = false;
}

void web_link(struct web *web, uint32_t to, struct link link)
{
    web->overflowed |= web->links.count + web->roots.count >= MAX_WEB_LINKS;
    if (to == ROOT_NODE || web->overflowed)
        return;
    link.to = to;
    link.flags |= web->opaque && !link.collector_follows ? EDGE_OPAQUE : 0;
    if (web->current == ROOT_NODE)
        vec_push(&web->roots, link);
    else
        vec_push(&web->links, link);
}

struct links web_links(const struct web *web, uint32_t node)
{
    const struct web_node *from = &web->nodes.items[node];
    if (node == ROOT_NODE)
        return (struct links){web->roots.items, web->roots.count};
    return (struct links){from->link_count ? web->links.items + from->first_link : NULL,
                          from->link_count};
}
