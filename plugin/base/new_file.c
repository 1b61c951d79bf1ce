#include "base/new_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct error *refuse(const struct new_file *file, const char *cause)
{
    return error_new(ERROR_USAGE, "cannot write %s: %s.\nGive the name of another file.",
                     file->name, cause);
}

static struct error *failure(enum error_kind kind, const struct new_file *file, int code)
{
    const char *cause = strerror(code), *next = "Give another path.";
    if (code == ENOENT || code == ENOTDIR) {
        cause = "its folder does not exist";
        next = "Make the folder, or give another path.";
    } else if (code == EACCES || code == EPERM || code == EROFS) {
        next = "Give a path that you may write to.";
    } else if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
        next = "Make room, or give a path on another disk.";
    }
    return error_new(kind, "cannot write %s: %s.\n%s", file->name, cause, next);
}

static bool is_open_as(int descriptor, const struct stat *status)
{
    struct stat other;
    return fstat(descriptor, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

static struct error *check_old_file(const struct new_file *file, const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return refuse(file, "it is a folder");
    if (!S_ISREG(status->st_mode))
        return refuse(file, "it is a device, a pipe or a socket");
    if (is_open_as(STDOUT_FILENO, status) || is_open_as(STDERR_FILENO, status))
        return refuse(file, "gpumem's own messages go there");
    AUTO_CLOSE int old = file_open_regular(file->name);
    if (old < 0 || access(file->name, W_OK) != 0)
        return failure(ERROR_USAGE, file, errno);
    char magic[SELFMAG];
    if (read(old, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0)
        return refuse(file, "it is a core file or a program");
    return NULL;
}

static struct error *find_path(struct new_file *file)
{
    struct stat status;
    if (stat(file->name, &status) == 0) {
        struct error *error = check_old_file(file, &status);
        if (error)
            return error;
        file->path = realpath(file->name, NULL);
        return file->path ? NULL : failure(ERROR_USAGE, file, errno);
    }
    if (errno != ENOENT)
        return failure(ERROR_USAGE, file, errno);
    if (lstat(file->name, &status) == 0)
        return refuse(file, "it is a link to nothing");
    file->path = copy_string(file->name);
    return NULL;
}

static char *beside(const char *path, const char *name)
{
    struct text result = {0};
    text_add_bytes(&result, path, base_name(path) - path);
    text_add(&result, name);
    return text_take(&result);
}

static int open_temporary(struct new_file *file)
{
    char *path = beside(file->path, ".gpumem-XXXXXX");
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        file->temporary = path;
    else
        free(path);
    return descriptor;
}

static bool is_at_home(const char *path)
{
    return starts_with(path, "~/") || strcmp(path, "~") == 0;
}

char *path_from_home(const char *given)
{
    const char *home = getenv("HOME");
    bool expands = is_at_home(given) && home && home[0];
    struct text path = {0};
    text_format(&path, "%s%s", expands ? home : "", given + expands);
    return text_take(&path);
}

/* Past `ulimit -f` a write is to fail rather than end gpumem. SIG_IGN would pass to children. */
static void ignore_signal(int number)
{
    (void)number;
}

struct error *new_file_open(const char *given, struct new_file *file)
{
    *file = (struct new_file){.name = path_from_home(given)};
    if (is_at_home(file->name))
        return error_new(ERROR_USAGE, "cannot write %s: HOME is not set.\nGive the whole path.",
                         given);
    if (!given[0])
        return error_new(ERROR_USAGE, "the file's name is empty.\nGive one.");
    struct error *error = find_path(file);
    if (error)
        return error;

    signal(SIGXFSZ, ignore_signal);
    /* A file without a name leaves nothing behind even after a kill. NFS has no such files, and
     * naming one takes /proc. */
    AUTO_FREE char *folder = beside(file->path, ".");
    int descriptor = access("/proc/self/fd", X_OK) == 0
                         ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
                         : -1;
    if (descriptor < 0)
        descriptor = open_temporary(file);
    if (descriptor < 0)
        return failure(ERROR_USAGE, file, errno);
    file->stream = fdopen(descriptor, "w");
    if (!file->stream) {
        error = failure(ERROR_TARGET, file, errno);
        close(descriptor);
    }
    return error;
}

static bool link_as(const struct new_file *file, const char *path)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fileno(file->stream));
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* linkat() cannot replace a file, so then the way leads through a name that is known to be free. */
static bool put_in_place(struct new_file *file)
{
    if (!file->temporary) {
        if (link_as(file, file->path))
            return true;
        AUTO_CLOSE int placeholder = open_temporary(file);
        if (placeholder < 0 || unlink(file->temporary) != 0 || !link_as(file, file->temporary))
            return false;
    }
    return rename(file->temporary, file->path) == 0;
}

struct error *new_file_failure(const struct new_file *file, int code)
{
    return failure(ERROR_TARGET, file, code);
}

struct error *new_file_commit(struct new_file *file, uint64_t *size)
{
    struct stat status;
    /* Some file systems tell of a full disk only at the sync, and some cannot sync. */
    if (fflush(file->stream) != 0 || ferror(file->stream) ||
        fstat(fileno(file->stream), &status) != 0 ||
        (fsync(fileno(file->stream)) != 0 && errno != EINVAL) || !put_in_place(file))
        return failure(ERROR_TARGET, file, errno);
    free(file->temporary);
    file->temporary = NULL;
    *size = status.st_size;
    return NULL;
}

void new_file_close(struct new_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    free(file->name);
    *file = (struct new_file){0};
}
