#include "commands/neighbours.h"

#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A driver in trouble can keep nvidia-smi waiting for ever. */
enum { PATIENCE_SECONDS = 5, MAX_OUTPUT = 1 << 20 };

static bool read_until_closed(int descriptor, struct text *output)
{
    for (time_t deadline = time(NULL) + PATIENCE_SECONDS;
         time(NULL) < deadline && output->length < MAX_OUTPUT;) {
        struct pollfd waiting = {descriptor, POLLIN, 0};
        char bytes[4096];
        if (poll(&waiting, 1, 100) <= 0)
            continue;
        ssize_t got = read(descriptor, bytes, sizeof bytes);
        if (got <= 0)
            return got == 0;
        text_add_bytes(output, bytes, got);
    }
    return false;
}

static bool ask(struct text *output)
{
    char *const words[] = {"nvidia-smi",
                           "--query-compute-apps=gpu_uuid,pid,used_memory,process_name",
                           "--format=csv,noheader,nounits", NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    AUTO_CLOSE int reading = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = posix_spawnp(&child, words[0], &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (!started)
        return false;
    if (!read_until_closed(reading, output)) {
        kill(child, SIGKILL);
        return false;
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

void neighbours_find(const struct snapshot *snapshot, struct neighbours *neighbours)
{
    *neighbours = (struct neighbours){0};
    CLEANUP(text_free) struct text card = {0}, output = {0};
    const uint8_t *uuid = snapshot->failure.uuid;
    bool has_uuid = false;
    text_add(&card, "GPU-");
    for (size_t i = 0; i < sizeof snapshot->failure.uuid; i++) {
        text_format(&card, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
        has_uuid |= uuid[i];
    }
    text_add(&card, ",");
    neighbours->known = snapshot->live && has_uuid && ask(&output);

    char *rest = neighbours->known ? output.bytes : NULL;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (!starts_with(line, card.bytes))
            continue;
        struct neighbour neighbour = {.pid = (int)strtol(line + card.length, &line, 10)};
        neighbour.bytes = *line == ',' ? strtoull(line + 1, &line, 10) << 20 : 0;
        if (*line != ',' || neighbour.pid == snapshot->pid)
            continue;
        CLEANUP(text_free) struct text name = {0};
        text_add_sanitized(&name, line + 1 + strspn(line + 1, " "));
        neighbour.name = arena_string(&neighbours->arena, text_string(&name));
        vec_push(&neighbours->list, neighbour);
    }
}

void neighbours_free(struct neighbours *neighbours)
{
    free(neighbours->list.items);
    arena_free(&neighbours->arena);
}
