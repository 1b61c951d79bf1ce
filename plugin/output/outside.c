#include "output/outside.h"

#include "base/size.h"
#include "base/text.h"
#include "output/reserved.h"
#include "output/table.h"
#include "output/terminal.h"

enum { PROCESSES_SHOWN = 8 };

void outside_add_sharing(struct text *text, const char *card, enum memory_kind kind)
{
    if (memory_is_shared(kind))
        text_format(text,
                    "%s %s. What PyTorch has not reserved may be taken by the host's programs and "
                    "its page cache, and gpumem cannot split it: see `%s`.",
                    card, memory_sharing_text(kind), memory_host_command(kind));
}

void outside_print_sharing(FILE *out, const char *indent, const char *card, enum memory_kind kind)
{
    CLEANUP(text_free) struct text text = {0};
    outside_add_sharing(&text, card, kind);
    if (text.length)
        terminal_prose(out, "%s%s\n", indent, text_string(&text));
}

static void add_job(struct table *table, const struct snapshot *snapshot,
                    const struct device *device)
{
    const char *words = "this process";
    if (snapshot->backend == BACKEND_NATIVE && device->driver_bytes >= device->reserved)
        words = arena_format(&table->arena, "this process, with %s outside PyTorch's allocator",
                             size_text(device->driver_bytes - device->reserved).text);
    else if (snapshot->backend == BACKEND_NATIVE)
        words = "this process, which is less than PyTorch had reserved a moment before";
    table_row(table, "  ", size_text(device->driver_bytes).text, words);
}

static int largest_first(const void *a, const void *b)
{
    const struct card_process *left = a, *right = b;
    if (left->bytes != right->bytes)
        return ORDER(right->bytes, left->bytes);
    return ORDER(left->pid, right->pid);
}

static void add_others(struct table *table, const struct snapshot *snapshot, int device)
{
    AUTO_FREE VEC(struct card_process) others = {0};
    vec_each (other, &snapshot->processes)
        if (other->device == device)
            vec_push(&others, *other);
    vec_sort(&others, largest_first);
    uint64_t rest = 0;
    vec_each (other, &others) {
        if (other >= others.items + PROCESSES_SHOWN)
            rest += other->bytes;
        else
            table_row(table, "  ", other->has_bytes ? size_text(other->bytes).text : "unknown",
                      arena_format(&table->arena, "process %d (%s)%s", other->pid, other->name,
                                   other->may_be_job ? ", which may be this job" : ""));
    }
    if (others.count > PROCESSES_SHOWN)
        table_row(table, "  ", rest ? size_text(rest).text : "unknown",
                  arena_format(&table->arena, "%zu more", others.count - PROCESSES_SHOWN));
}

void outside_print(FILE *out, const struct snapshot *snapshot, const struct device *device)
{
    if (!device->capacity)
        return;
    CLEANUP(table_free) struct table table = {.alignment = "lrl"};
    if (device->driver_bytes)
        add_job(&table, snapshot, device);
    else if (device->process_list == PROCESSES_WITH_JOB)
        table_row(&table, "  ", "unknown", "this process");
    add_others(&table, snapshot, device->index);
    const char *listed = "";
    if (table.cells.count)
        listed = " nvidia-smi counts:";
    else if (device->process_list == PROCESSES_HIDDEN)
        listed = " nvidia-smi lists no process on it: containers and MIG hide them.";
    terminal_prose(out, "  The card has %s.%s\n", size_text(device->capacity).text, listed);
    table_print(&table, out);
    outside_print_sharing(out, "  ", "The card", device->memory_kind);
    reserved_print_unmapped(out, device);
}

void outside_print_rest(FILE *out, const struct snapshot *snapshot, int only)
{
    vec_each (device, &snapshot->devices)
        if (device->proved && device->driver_bytes && (only < 0 || device->index == only) &&
            !device->reserved && !device->peak_reserved && !device->ooms)
            terminal_prose(out,
                           "\ncuda:%d  PyTorch has reserved nothing, but nvidia-smi counts %s for "
                           "this process.\n",
                           device->index, size_text(device->driver_bytes).text);
    CLEANUP(text_free) struct text names = {0};
    vec_each (library, &snapshot->libraries)
        text_format(&names, "%s%s", names.length ? ", " : "", library->name);
    if (names.length)
        terminal_prose(out, "\nThe job has loaded %s, which can take GPU memory outside PyTorch.\n",
                       text_string(&names));
}

void json_processes(struct json *json, const struct snapshot *snapshot, const struct device *device)
{
    if (device->process_list <= PROCESSES_HIDDEN) {
        json_null(json, "processes");
        return;
    }
    json_open_list(json, "processes");
    vec_each (other, &snapshot->processes) {
        if (other->device != device->index)
            continue;
        json_open_object(json, NULL);
        json_number(json, "pid", other->pid);
        json_string(json, "name", other->name);
        json_number_if(json, "bytes", other->has_bytes, other->bytes);
        json_boolean(json, "may_be_job", other->may_be_job);
        json_close_object(json);
    }
    json_close_list(json);
}

/* A sum of 0 is not known to be 0 if the driver gave no figure for some process. */
static bool knows_others(const struct snapshot *snapshot, const struct device *device)
{
    vec_each (other, &snapshot->processes)
        if (other->device == device->index && !other->has_bytes && !device->others_bytes)
            return false;
    return device->process_list > PROCESSES_HIDDEN;
}

void json_outside(struct json *json, const struct snapshot *snapshot, const struct device *device)
{
    json_number_if(json, "capacity", device->capacity, device->capacity);
    json_string(json, "memory_kind", memory_kind_names[device->memory_kind]);
    json_number_if(json, "driver_bytes", device->driver_bytes, device->driver_bytes);
    json_number_if(json, "others_bytes", knows_others(snapshot, device), device->others_bytes);
    json_number_if(json, "unmapped", device->driver_bytes, device_unmapped(device));
    json_processes(json, snapshot, device);
}

void json_libraries(struct json *json, const struct snapshot *snapshot)
{
    /* They are read together with the cards, which a file of format 1 also lacks. */
    bool known = snapshot->libraries.count;
    vec_each (device, &snapshot->devices)
        known |= device->capacity != 0;
    if (!known) {
        json_null(json, "libraries");
        return;
    }
    json_open_list(json, "libraries");
    vec_each (library, &snapshot->libraries)
        json_string(json, NULL, library->name);
    json_close_list(json);
}
