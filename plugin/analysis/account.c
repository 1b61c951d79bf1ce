#include "analysis/account.h"

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

struct account account_for_failure(const struct snapshot *snapshot)
{
    const struct failure *failure = &snapshot->failure;
    addr_t stream = failure->moment == FAILURE_NOW
                        ? cache_failing_stream(snapshot, failure->device, failure->request)
                        : 0;
    struct account account = {
        .default_stream = !stream,
        .cached = minus(failure->reserved, failure->allocated),
        .has_card = failure->capacity,
        .outside = minus(failure->capacity, failure->free + failure->reserved),
        .room = failure->free,
        .fit = cache_fit(snapshot, failure->device, stream, failure->request),
    };
    account.needed = failure->moment == FAILURE_NOW ? account.fit.segment : failure->request;
    /* The message rounds its figures, so they must differ by more than that. */
    account.limited = failure->allowed ? minus(failure->allowed, failure->reserved) < failure->free
                                       : failure->free > account.needed + account.needed / 50;
    if (account.limited)
        account.room = minus(failure->allowed, failure->reserved);
    return account;
}
