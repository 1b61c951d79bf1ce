/* The engine's entry point. */
#include "commands/call.h"
#include "gdb/script.h"
#include "gdb/serve.h"

#include <errno.h>
#include <string.h>

static struct error *run(int count, char **words)
{
    if (count == 2 && strcmp(words[1], SERVE_OPTION) == 0)
        return serve_gdb();
    if (count == 3 && strcmp(words[1], SCRIPT_OPTION) == 0)
        return script_write(words[2], stdout);
    struct call call = {.out = stdout, .notes = stderr};
    return call_run(&call, words + (count > 0));
}

int main(int count, char **words)
{
    struct error *error = run(count, words);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        error = error_new(ERROR_TARGET, "cannot write the answer: %s.", strerror(errno));
    if (error)
        call_print_error(stderr, error);
    int status = error_exit_status(error);
    error_free(error);
    return status;
}
