#include "output/failure.h"

#include "base/size.h"
#include "base/text.h"
#include "output/outside.h"
#include "output/terminal.h"

void add_obstacles(struct table *table, const char *indent, const struct fit *fit)
{
    for (enum obstacle obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++) {
        if (!fit->unusable[obstacle])
            continue;
        const char *largest = obstacle == OBSTACLE_SPLIT
                                  ? arena_format(&table->arena, " (the largest is %s)",
                                                 size_text(fit->largest_piece).text)
                                  : "";
        table_row(table, " ", size_text(fit->unusable[obstacle]).text,
                  arena_format(&table->arena, "%s%s%s", indent, obstacle_text(obstacle), largest));
    }
}

const char *failure_outside_text(const struct card_breakdown *breakdown, bool sees_cache)
{
    if (memory_is_shared(breakdown->memory_kind))
        return sees_cache ? "outside the allocator, with whatever the host has"
                          : "the driver's pool and all else, with whatever the host has";
    return sees_cache ? "outside the allocator: CUDA itself, libraries, other processes"
                      : "the driver's pool, CUDA itself, libraries, other processes";
}

/* Such a row is mostly the job's own allocator, and so no part of what is outside it. */
static bool is_beyond(const struct card_process *other, const struct card_breakdown *breakdown)
{
    return other->may_be_job && breakdown->has_card && other->bytes > breakdown->outside;
}

static void add_processes(struct table *table, const struct snapshot *snapshot,
                          const struct card_breakdown *breakdown)
{
    vec_each (other, &snapshot->processes)
        if (other->device == snapshot->oom.device && !is_beyond(other, breakdown))
            table_row(
                table, " ", other->has_bytes ? size_text(other->bytes).text : "unknown",
                arena_format(&table->arena, "  process %d (%s), %s", other->pid, other->name,
                             other->may_be_job ? "which may be this job" : "as nvidia-smi had it"));
}

static void print_doubts(FILE *out, const struct snapshot *snapshot,
                         const struct card_breakdown *breakdown)
{
    enum process_list list = snapshot->devices.items[snapshot->oom.device].process_list;
    if (list == PROCESSES_NOT_ASKED || list == PROCESSES_WITH_JOB)
        return;
    if (list == PROCESSES_HIDDEN) {
        terminal_prose(out,
                       "nvidia-smi lists no process on this card, not even this job. Containers "
                       "and MIG hide processes, so there may be others.\n");
        return;
    }
    terminal_prose(out, "nvidia-smi does not list this job's pid. In a container it may give the "
                        "host's pids.\n");
    vec_each (other, &snapshot->processes)
        if (other->device == snapshot->oom.device && is_beyond(other, breakdown))
            terminal_prose(out, "Process %d (%s), with %s, is probably this job.\n", other->pid,
                           other->name, size_text(other->bytes).text);
}

static void print_failure_without_figures(FILE *out, const struct snapshot *snapshot)
{
    struct terminal terminal = terminal_of(out);
    terminal_prose(
        out,
        "%scuda:%d ran out of memory%s%s. PyTorch's error lacks the usual figures, as it "
        "does on MIG and with throw_on_cudamalloc_oom:True.\n\n",
        terminal_style(terminal, STYLE_ERROR), snapshot->oom.device,
        terminal_style(terminal, STYLE_PLAIN),
        snapshot->devices.count > 1 ? ", or another device did" : "");
}

void failure_print(FILE *out, const struct snapshot *snapshot)
{
    const struct oom *oom = &snapshot->oom;
    if (!oom->request) {
        print_failure_without_figures(out, snapshot);
        return;
    }
    struct card_breakdown breakdown = card_breakdown_of(snapshot);
    bool now = oom->moment == OOM_NOW;
    const struct frame *site = now ? snapshot_site(snapshot, oom->thread) : NULL;
    CLEANUP(text_free) struct text location = {0};
    if (site)
        text_format(&location, " at %s:%d", base_name(site->file), site->line);
    struct terminal terminal = terminal_of(out);
    terminal_prose(out, "%scuda:%d %s out of memory%s, asking for %s%s.%s\n",
                   terminal_style(terminal, STYLE_ERROR), oom->device, now ? "has run" : "ran",
                   terminal_style(terminal, STYLE_PLAIN), size_text(oom->request).text,
                   text_string(&location), now ? "" : " By the exception's own, rounded figures:");

    CLEANUP(table_free) struct table table = {.alignment = "lrl"};
    table_row(&table, " ", size_text(oom->allocated).text, "allocated");
    bool sees_cache = snapshot->backend == BACKEND_NATIVE;
    if (sees_cache)
        table_row(&table, " ", size_text(breakdown.cached).text,
                  "cached, but of no use to this request");
    if (now)
        add_obstacles(&table, "  ", &breakdown.fit);
    if (breakdown.has_card)
        table_row(&table, " ", size_text(breakdown.outside).text,
                  failure_outside_text(&breakdown, sees_cache));
    add_processes(&table, snapshot, &breakdown);
    if (breakdown.has_card) {
        table_row(&table, " ", size_text(oom->free).text,
                  breakdown.limited ? "free, but beyond this process's limit" : "free");
        table_row(&table, " ", size_text(oom->capacity).text, "on the card");
    }
    table_print(&table, out);
    outside_print_sharing(out, "", "The card", breakdown.memory_kind);
    if (breakdown.guess)
        terminal_prose(out, "%s\n", breakdown.guess);
    if (oom_is_in_convolution(snapshot))
        terminal_prose(out, "This is in a convolution, where PyTorch catches a failure for cuDNN's "
                            "workspace and tries a smaller one. It is harmless if the job goes on "
                            "without an OutOfMemoryError.\n");
    print_doubts(out, snapshot, &breakdown);
    if (!breakdown.has_card)
        terminal_prose(
            out, "The card's size and free memory were not found: the exception will have them.\n");
    fputc('\n', out);
}

void json_obstacles(struct json *json, const struct fit *fit)
{
    if (!fit) {
        json_null(json, "unusable");
        return;
    }
    json_open_object(json, "unusable");
    for (enum obstacle obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++)
        json_number(json, obstacle_key(obstacle), fit->unusable[obstacle]);
    json_close_object(json);
}

void json_failure(struct json *json, const struct snapshot *snapshot)
{
    static const char *const moments[] = {NULL, "stopped", "handled", "last"};
    const struct oom *oom = &snapshot->oom;
    struct card_breakdown breakdown = card_breakdown_of(snapshot);
    json_open_object(json, "oom");
    json_string(json, "moment", moments[oom->moment]);
    json_number(json, "device", oom->device);
    json_boolean(json, "in_convolution", oom_is_in_convolution(snapshot));
    bool has_figures = oom->request;
    json_number_if(json, "request", has_figures, oom->request);
    json_number_if(json, "allocated", has_figures, oom->allocated);
    json_number_if(json, "cached", has_figures && snapshot->backend == BACKEND_NATIVE,
                   breakdown.cached);
    json_obstacles(json, oom->moment == OOM_NOW ? &breakdown.fit : NULL);
    json_number_if(json, "outside", breakdown.has_card, breakdown.outside);
    json_number_if(json, "free", breakdown.has_card, oom->free);
    json_number_if(json, "capacity", breakdown.has_card, oom->capacity);
    json_string(json, "memory_kind", memory_kind_names[breakdown.memory_kind]);
    json_number_if(json, "allowed", oom->allowed, oom->allowed);
    json_processes(json, snapshot, &snapshot->devices.items[oom->device]);
    json_close_object(json);
}
