#include "ranks/workers.h"

#include "allocator/allocator.h"
#include "base/file.h"
#include "base/progress.h"
#include "target/process.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORKED_WITHOUT_EXEC = 0x40 }; /* the kernel's PF_FORKNOEXEC */

/* What is known of a process's allocator. */
struct glimpse {
    bool in_use;
    addr_t devices; /* 0 where they could not be read */
};

struct relative {
    int pid, parent;
    bool forked;
    struct glimpse inherited;
};

typedef VEC(struct relative) relatives;

/* Accepts NULL. */
static struct glimpse glimpse_of(struct target *target)
{
    struct allocator allocator = {0};
    if (target)
        error_free(allocator_find(target, &allocator));
    return (struct glimpse){allocator.state == ALLOCATOR_READY ||
                                allocator.state == ALLOCATOR_UNREADABLE ||
                                allocator.state == ALLOCATOR_OTHER_BACKEND,
                            allocator.devices};
}

bool target_uses_cuda(struct target *target)
{
    return glimpse_of(target).in_use;
}

static bool read_relative(int pid, struct relative *relative)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    AUTO_FREE char *stat = file_read(path);
    char *at = stat ? strrchr(stat, ')') : NULL; /* the name before it may hold anything */
    if (!at || strlen(at) < sizeof ") S")
        return false;
    at += strlen(") S");
    long fields[6]; /* parent, group, session, terminal, its group, flags */
    for (size_t i = 0; i < LENGTH(fields); i++)
        fields[i] = strtol(at, &at, 10);
    *relative = (struct relative){pid, (int)fields[0], .forked = fields[5] & FORKED_WITHOUT_EXEC};
    return true;
}

static void list_processes(relatives *all)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct relative relative;
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && read_relative((int)pid, &relative))
            vec_push(all, relative);
    }
    closedir(folder);
}

/* A child that started CUDA only after the fork has built an allocator elsewhere. */
static bool is_copy(const struct relative *child, struct glimpse its)
{
    struct glimpse parents = child->inherited;
    return child->forked && parents.in_use && its.in_use &&
           (!parents.devices || !its.devices || parents.devices == its.devices);
}

void workers_find(int pid, struct workers *workers)
{
    *workers = (struct workers){0};
    AUTO_FREE relatives all = {0}, queue = {0};
    list_processes(&all);
    vec_push(&queue, (struct relative){.pid = pid});
    for (size_t i = 0; i < queue.count; i++) {
        struct relative process = queue.items[i];
        progress_show("looking for ranks", PROGRESS_COUNT, i, 0);
        CLEANUP(target_close) struct target *target = NULL;
        error_free(process_open(process.pid, &target));
        struct glimpse glimpse = glimpse_of(target);
        if (is_copy(&process, glimpse))
            workers->forks++;
        else if (glimpse.in_use)
            vec_push(&workers->pids, process.pid);
        vec_each (child, &all) {
            if (child->parent != process.pid || child->pid == pid)
                continue;
            child->parent = -1;
            child->inherited = glimpse;
            vec_push(&queue, *child);
        }
    }
    progress_clear();
}

void workers_free(struct workers *workers)
{
    free(workers->pids.items);
}
