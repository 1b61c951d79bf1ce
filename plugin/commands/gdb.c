/* gpumem gdb: start the debugger with gpumem loaded. */
#include "base/companion.h"
#include "commands/call.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct error *run(struct call *call)
{
    char **words = call->words;
    bool cuda = *words && strcmp(*words, "--cuda") == 0;
    AUTO_FREE char *script = NULL;
    struct error *error = companion_find("gpumem.gdb", &script);
    if (error)
        return error;

    /* These take effect before gdb loads a program or attaches. It reads libc whatever it is told,
     * and with it any separate debug information, which takes a third of the time to attach. */
    char *start[] = {cuda ? "cuda-gdb" : "gdb",
                     "-iex",
                     "set auto-solib-add off",
                     "-iex",
                     "set debug-file-directory",
                     "-ix",
                     script};
    AUTO_FREE VEC(char *) arguments = {0};
    for (size_t i = 0; i < LENGTH(start); i++)
        vec_push(&arguments, start[i]);
    for (words += cuda; *words; words++)
        vec_push(&arguments, *words);
    vec_push(&arguments, NULL);
    execvp(start[0], arguments.items);
    return error_new(ERROR_TARGET, "cannot start %s: %s.\nInstall it, or add its folder to PATH.",
                     start[0], strerror(errno));
}

static const struct option_spec options[] = {
    {"--cuda", NULL, "Start cuda-gdb; it must be the first word"},
    {0},
};

const struct command gdb_command = {
    .name = "gdb",
    .operand = "[ARGS]",
    .summary = "Start gdb with gpumem loaded, without reading PyTorch's symbols",
    .details = "ARGS are gdb's own, such as `-p PID` or `--args python train.py`.\n"
               "For C++ backtraces, read the symbols later with `sharedlibrary`.",
    .options = options,
    .place = IN_SHELL,
    .takes_words = true,
    .run = run,
};
