/* Finding the allocator of each device, starting from the loaded libraries. */
#pragma once

#include "allocator/allocator.h"

/* Sets the state in any case; for any but ALLOCATOR_READY it also returns the error to show. */
struct error *allocator_find(struct target *target, struct allocator *allocator);
/* Does the same for a job that is running, where one look may fail. Returns whether it is ready. */
bool allocator_find_running(struct target *target, struct allocator *allocator);

/* Fails unless the allocator calls c10's hooks at each allocation, as only the native one does. */
struct error *allocator_check_hooks(struct target *target, const struct allocator *allocator);

/* Reads only the counters of one device, which is cheap but proves nothing. Only the native backend
 * shows its cache: for any other, `reserved` is `allocated`, and the peaks and `ooms` are 0. */
bool allocator_read_counters(struct target *target, const struct allocator *allocator, int index,
                             struct device *device);
/* Does the same for a job that is running. That may be halfway through an update, which can also
 * hide where the counters are, so they are read again until they agree. */
bool allocator_sample_counters(struct target *target, const struct allocator *allocator, int index,
                               struct device *device);
