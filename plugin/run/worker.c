#include "run/worker.h"

#include "base/text.h"
#include "capture/capture.h"
#include "capture/card_processes.h"
#include "output/cleared_holders.h"
#include "output/error_text.h"
#include "run/folder.h"
#include "run/growth.h"
#include "run/messages.h"
#include "run/stderr.h"
#include "snapshot/oom_message.h"
#include "store/save.h"
#include "target/core/write.h"
#include "target/process.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COPY_DIED "its copy was killed while it was read"

struct reading {
    const struct capture_task *task;
    const struct watch_message *message;
    struct target *target;
    struct snapshot snapshot;
    struct usage usage; /* these three are all zeros without holders */
    struct owners owners;
    struct verdict verdict;
    struct growth growth;
    char *stem;
    FILE *out; /* for the notice */
    char *said;
    size_t said_size;
};

static void complain(struct reading *reading, struct error *error)
{
    if (error)
        error_print(reading->out, error);
    error_free(error);
}

static void deliver(struct reading *reading)
{
    char *kept = reading->task->outcome->notice;
    if (fflush(reading->out) != 0 || !reading->said_size)
        return;
    snprintf(kept, MAX_NOTICE, "%.*s", (int)reading->said_size, reading->said);
    if (reading->task->aloud) {
        stderr_write(kept);
        kept[0] = '\0';
        fseek(reading->out, 0, SEEK_SET);
    }
}

/* fork() leaves out what is marked MADV_DONTFORK, as an RDMA library may do to part of the heap. */
static bool heap_has_holes(const struct target *target)
{
    addr_t end = 0;
    vec_each (mapping, &target->mappings) {
        if (strcmp(mapping->path, "[heap]") != 0)
            continue;
        if (end && mapping->start != end)
            return true;
        end = mapping->end;
    }
    return false;
}

/* The usual advice, to let the job run and ask again, is of no use here. */
static void explain_gaps(struct reading *reading)
{
    struct error **incomplete = &reading->snapshot.incomplete;
    if (!heap_has_holes(reading->target) && !(*incomplete && (*incomplete)->kind == ERROR_UNPROVED))
        return;
    if (!*incomplete)
        *incomplete = error_new(ERROR_UNPROVED, "some holders may be missing.");
    (*incomplete)->kind = ERROR_UNPROVED;
    error_advise(
        *incomplete, "%s`gpumem break-oom` in gdb reads the job itself.",
        heap_has_holes(reading->target)
            ? "The job keeps a part of its heap out of forks, and so out of gpumem's copy. "
            : "");
}

static struct error *read_copy(struct reading *reading)
{
    struct process_copy *copy = reading->task->copy;
    struct snapshot *snapshot = &reading->snapshot;
    reading->target = process_copy_open(copy);
    struct error *error =
        reading->target
            ? capture(reading->target, CAPTURE_PINNED_OWNERS | CAPTURE_VERSIONS, snapshot)
            : NULL;
    /* What was read from a dying copy may lack any reference. */
    if (!reading->target || !process_copy_news(copy, &(struct watch_news){0})) {
        error_free(error);
        return message_lost(reading->message, COPY_DIED);
    }
    if (error) {
        /* The advice is dropped, because it is meant for a job that can be read again. */
        struct error *lost = message_lost(reading->message, error->cause);
        error_free(error);
        return lost;
    }
    if (snapshot->oom.moment == OOM_NOW && !snapshot->oom.request)
        oom_request_from_message(reading->message->text, &snapshot->oom.request);
    explain_gaps(reading);
    snapshot->origin.time = reading->message->time;
    snapshot->origin.occasion =
        reading->message->kind == KIND_OUT_OF_MEMORY ? OCCASION_OUT_OF_MEMORY : OCCASION_GROWTH;
    return NULL;
}

static void analyse(struct reading *reading)
{
    if (!reading->snapshot.graph.nodes.count || reading->usage.paths.snapshot)
        return;
    usage_init(&reading->usage, &reading->snapshot);
    owners_init(&reading->owners, &reading->usage.paths);
    struct verdict_options options = {&reading->growth.earlier, reading->task->options->expected};
    verdict_init(&reading->verdict, &reading->usage, &reading->owners, &options);
}

static struct error *write_file(struct reading *reading, bool is_core, FILE *told)
{
    const struct capture_task *task = reading->task;
    CLEANUP(text_free) struct text path = {0};
    text_format(&path, "%s%s", reading->stem, is_core ? CORE_ENDING : SNAPSHOT_ENDING);
    CLEANUP(new_file_close) struct new_file file = {0};
    struct error *error =
        new_file_open(text_string(&path), is_core ? FILE_CORE : FILE_SNAPSHOT, &file);
    if (!error)
        error = is_core ? core_write(reading->target, task->copy->pid, &file)
                        : snapshot_save(&reading->snapshot, false, &file);
    if (!error && is_core && !process_copy_news(task->copy, &(struct watch_news){0}))
        error = error_new(ERROR_TARGET, "there is no core of process %d: " COPY_DIED ".",
                          reading->message->pid);
    uint64_t size;
    error = error ? error : new_file_commit(&file, &size);
    if (error)
        return error;
    snprintf(task->outcome->stem, sizeof task->outcome->stem, "%s", reading->stem);
    message_file(told, text_string(&path), size, is_core);
    return NULL;
}

/* The driver counts for the job, which has run on since it was copied. */
static void ask_driver(struct reading *reading)
{
    card_processes_read(&reading->snapshot);
    struct target *job;
    error_free(process_open(reading->message->pid, &job));
    card_processes_recheck(job, &reading->snapshot);
    target_close(&job);
}

/* The file is saved first, since the job's end may soon kill gpumem, but it is mentioned last. */
static void save_and_tell(struct reading *reading)
{
    const struct capture_task *task = reading->task;
    const struct snapshot *snapshot = &reading->snapshot;
    AUTO_FREE char *saved = NULL;
    FILE *told = open_memstream(&saved, &(size_t){0});
    if (!told)
        return;
    ask_driver(reading);
    struct error *unsaved = folder_prepare(task->options->folder);
    reading->stem = folder_new_stem(task->options->folder, snapshot);
    unsaved = unsaved ? unsaved : write_file(reading, false, told);
    fclose(told);

    struct watch_news news;
    process_copy_news(task->copy, &news);
    message_heading(reading->out, reading->message, snapshot, news.failures);
    analyse(reading);
    bool failed = reading->message->kind == KIND_OUT_OF_MEMORY;
    if (reading->growth.is_known)
        message_growth(reading->out, &reading->growth.changes);
    if (snapshot->graph.nodes.count && (failed || reading->verdict.findings.count))
        message_verdict(reading->out, &reading->usage, &reading->verdict);
    unmatched_print(reading->out, &reading->verdict);
    if (snapshot->no_names)
        fprintf(reading->out, "gpumem: no Python names are shown: %s.\n", snapshot->no_names);
    if (snapshot->incomplete)
        error_print(reading->out, snapshot->incomplete);
    fputs(saved, reading->out);
    complain(reading, unsaved);
}

/* Nothing is freed, since the process ends. */
void worker_run(const struct capture_task *task)
{
    static struct reading reading;
    reading = (struct reading){.task = task, .message = &task->copy->message};
    reading.out = open_memstream(&reading.said, &reading.said_size);
    if (!reading.out)
        return;
    enum watch_kind kind = reading.message->kind;
    struct error *error = read_copy(&reading);
    if (!error && kind != KIND_OUT_OF_MEMORY)
        growth_measure(task, &reading.snapshot, &reading.growth);
    bool wanted = kind == KIND_OUT_OF_MEMORY || kind == KIND_GROWTH;
    if (!error && kind == KIND_EARLY_GROWTH) {
        analyse(&reading);
        wanted = growth_is_early_leak(task, &reading.verdict);
    }
    task->outcome->notices += wanted;
    if (wanted && !error)
        save_and_tell(&reading);
    else if (wanted)
        error_print(reading.out, error);
    deliver(&reading);

    /* The core is written even if the capture failed, as it is needed to support a new build. */
    if (wanted && task->options->core && reading.target) {
        reading.snapshot.origin.time = reading.message->time;
        if (!reading.stem)
            reading.stem = folder_new_stem(task->options->folder, &reading.snapshot);
        complain(&reading, write_file(&reading, true, reading.out));
        deliver(&reading);
    }
    error_free(error);
    task->outcome->finished = true;
}
