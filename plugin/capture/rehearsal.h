/* Walks that are made only to learn which pages a walk uses. Their answers are thrown away, so the
 * job may be running: like any walk, they are bounded whatever they read. */
#pragma once

#include "target/target.h"

struct activity {
    uint64_t blocks;      /* live, on all devices that are within the limit */
    uint64_t allocations; /* ever made */
    bool allocates;       /* It did so within a moment. */
    bool is_past_limit;   /* A device has too many blocks, and will be refused. */
};

/* Returns false unless the job has an allocator in use, and a Python that can be read. */
bool rehearsal_watch(struct target *target, struct activity *activity);

/* `parts` are those of capture(). */
void rehearse(struct target *target, unsigned parts);
/* Does the same if the walk will be short, and the job has stayed idle since `before`. */
bool rehearse_if_short(struct target *target, unsigned parts, const struct activity *before);
/* Walks only the blocks and holders_visit_near(), and returns what that does. */
bool rehearse_near(struct target *target);
