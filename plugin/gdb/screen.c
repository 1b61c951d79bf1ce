#include "gdb/screen.h"

#include "base/memory.h"
#include "base/progress.h"
#include "base/text.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* gdb has no setting that names its interpreter: -i=mi, -i mi2, --interpreter=dap. */
static bool was_started_for_front_end(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/cmdline", getppid());
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    char *word = NULL;
    size_t room = 0;
    bool found = false, is_value = false;
    while (!found && getdelim(&word, &room, '\0', file) > 0) {
        const char *name = word + strspn(word, "-"), *equals = strchrnul(name, '=');
        if (name != word && strcmp(name, "args") == 0)
            break;
        bool is_option =
            name != word && equals != name &&
            (strncmp(name, "interpreter", equals - name) == 0 || starts_with(name, "ui"));
        const char *value = is_value ? word : is_option && *equals ? equals + 1 : "";
        found = starts_with(value, "mi") || starts_with(value, "dap");
        is_value = is_option && !*equals;
    }
    free(word);
    fclose(file);
    return found;
}

/* After `new-ui`, a command may as well have come from a front end on the other terminal. */
static bool has_second_terminal(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", getppid());
    struct stat ours, other;
    DIR *folder = fstat(STDOUT_FILENO, &ours) == 0 ? opendir(path) : NULL;
    if (!folder)
        return true;
    bool found = false;
    for (struct dirent *entry = readdir(folder); entry && !found; entry = readdir(folder)) {
        char link[32] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%.16s", getppid(), entry->d_name);
        found = readlink(path, link, sizeof link - 1) > 0 && starts_with(link, "/dev/pts/") &&
                stat(path, &other) == 0 && other.st_rdev != ours.st_rdev;
    }
    closedir(folder);
    return found;
}

static long number_after(const char *text, const char *marker)
{
    const char *at = strstr(text, marker);
    return at ? strtol(at + strlen(marker), NULL, 10) : 0;
}

struct terminal screen_of_gdb(const char *description)
{
    if (!isatty(STDOUT_FILENO) && !isatty(STDERR_FILENO))
        return (struct terminal){0};
    if (was_started_for_front_end()) {
        progress_disable();
        return (struct terminal){0};
    }
    /* Text from the target comes later. */
    const char *end = strstr(description, "\n@");
    CLEANUP(text_free) struct text start = {0};
    text_add_bytes(&start, description, end ? end - description : 0);
    const char *own = text_string(&start);
    /* gdb lifts its limit on the width while a command's output is redirected. */
    long width = isatty(STDOUT_FILENO) ? number_after(own, "@width ") : 0;
    if (width <= 0 || has_second_terminal())
        return (struct terminal){0};
    bool logs = strstr(own, "Logging is enabled") || strstr(own, "Currently logging");
    return (struct terminal){width,
                             number_after(own, "@styled ") && !logs && terminal_allows_colour()};
}
