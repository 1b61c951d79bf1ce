#include "capture/card_processes.h"

#include "allocator/find.h"
#include "base/size.h"
#include "base/text.h"
#include "capture/nvidia_smi.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Reads "77, 15000, name", where the size may be "[N/A]" or the like. */
static bool parse_row(const char *row, struct snapshot *snapshot, struct card_process *process)
{
    char *end;
    long pid = strtol(row, &end, 10);
    const char *name = *end == ',' ? strchr(end + 1, ',') : NULL;
    if (!name || pid <= 0 || pid > INT_MAX)
        return false;
    uint64_t mebibytes = strtoull(end + 1, &end, 10);
    bool has_bytes = end == name && isdigit((unsigned char)end[-1]) && mebibytes < SIZE_LIMIT >> 20;
    *process =
        (struct card_process){.pid = (int)pid,
                              .has_bytes = has_bytes,
                              .bytes = has_bytes ? mebibytes << 20 : 0,
                              .name = snapshot_text(snapshot, name + 1 + strspn(name + 1, " "))};
    return true;
}

static bool has_uuid(const struct device *device)
{
    static const uint8_t zeros[sizeof device->uuid];
    return memcmp(device->uuid, zeros, sizeof zeros) != 0;
}

/* Each line starts with "GPU" or "MIG", and then the card's UUID. */
static void add_rows(struct snapshot *snapshot, struct device *device, const char *output)
{
    CLEANUP(text_free) struct text card = {0};
    nvidia_smi_add_uuid(&card, device->uuid);
    text_add(&card, ",");
    device->process_list = PROCESSES_HIDDEN;
    AUTO_FREE char *copy = copy_string(output);
    char *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *row = strchrnul(line, '-');
        struct card_process process;
        if (!starts_with(row, card.bytes) || !parse_row(row + card.length, snapshot, &process))
            continue;
        process.device = device->index;
        if (process.pid == snapshot->pid) {
            device->process_list = PROCESSES_WITH_JOB;
            device->driver_bytes = process.bytes;
            continue;
        }
        if (device->process_list == PROCESSES_HIDDEN)
            device->process_list = PROCESSES_WITHOUT_JOB;
        vec_push(&snapshot->processes, process);
    }
}

/* Where the job's pid is not listed, the job may be any process that has at least what its
 * allocator has reserved. The largest of those is left out of the sum. */
static void add_up_others(struct snapshot *snapshot, struct device *device)
{
    uint64_t total = 0, largest = 0;
    vec_each (other, &snapshot->processes) {
        if (other->device != device->index)
            continue;
        other->may_be_job = device->process_list != PROCESSES_WITH_JOB &&
                            (!other->has_bytes || other->bytes >> 20 >= device->reserved >> 20);
        if (other->may_be_job && other->bytes > largest)
            largest = other->bytes;
        if (total + other->bytes < SIZE_LIMIT)
            total += other->bytes;
    }
    device->others_bytes = total > largest ? total - largest : 0;
}

void card_processes_read(struct snapshot *snapshot)
{
    bool knows_a_card = false;
    vec_each (device, &snapshot->devices)
        knows_a_card |= has_uuid(device);
    CLEANUP(text_free) struct text output = {0};
    if (!snapshot->live || !knows_a_card ||
        !nvidia_smi_ask("--query-compute-apps=gpu_uuid,pid,used_memory,process_name", &output))
        return;
    vec_each (device, &snapshot->devices) {
        if (has_uuid(device)) {
            add_rows(snapshot, device, text_string(&output));
            add_up_others(snapshot, device);
        }
    }
}

void card_processes_recheck(struct target *job, struct snapshot *snapshot)
{
    bool has_figures = false;
    vec_each (device, &snapshot->devices)
        has_figures |= device->driver_bytes != 0;
    if (!has_figures || snapshot->backend != BACKEND_NATIVE)
        return;
    struct allocator allocator;
    bool found = job && allocator_find_running(job, &allocator);
    vec_each (device, &snapshot->devices) {
        struct device now;
        if (!found || !allocator_sample_counters(job, &allocator, device->index, &now) ||
            now.reserved != device->reserved)
            device->driver_bytes = 0;
    }
    if (job)
        target_forget(job);
}
