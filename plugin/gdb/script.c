#include "gdb/script.h"

#include "base/companion.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "commands/command.h"
#include "gdb/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* gdb cannot pass on all of a command's words, so each definition has the loop. With "" for
 * `name`, it is the prefix itself, which gets whatever is no subcommand. */
static void define(FILE *out, const char *name)
{
    fprintf(out,
            "define gpumem%s%s\n"
            "  dont-repeat\n"
            "  _gpumem-enter _gpumem-begin-command\n",
            *name ? " " : "", name);
    if (*name)
        fprintf(out, "  _gpumem-word %s\n", name);
    fputs("  with language c++ -- set $_gpumem_left = 0d$argc\n"
          "  while $_gpumem_left\n"
          "    with language c++ -- eval \"_gpumem-word $arg%d\", $_gpumem_word++\n"
          "    with language c++ -- set $_gpumem_left--\n"
          "  end\n"
          "  _gpumem-enter _gpumem-end-command\n"
          "end\n",
          out);
}

static void define_commands(FILE *out)
{
    fputs("define-prefix gpumem\n", out);
    define(out, "");
    fputs("document gpumem\n"
          "Find out who holds a PyTorch job's GPU memory.\n"
          "Usage: gpumem COMMAND [OPTIONS]\n"
          "Each command sets $gpumem_status: 0 for an answer, 2 for a wrong call, and 3 where the\n"
          "target cannot be read.\n"
          "end\n",
          out);
    for (const struct command *const *command = commands; *command; command++) {
        if (!((*command)->place & IN_DEBUGGER))
            continue;
        fputc('\n', out);
        define(out, (*command)->name);
        fprintf(out, "document gpumem %s\n", (*command)->name);
        help_command(out, *command, IN_DEBUGGER);
        fputs("end\n", out);
    }
}

/* Returns the length of the placeholder at `at`, having written what it stands for; or 0. */
static size_t fill_in(FILE *out, const char *at, const char *reader)
{
    if (starts_with(at, "@READER@"))
        fputs(reader, out);
    else if (starts_with(at, "@COMMANDS@"))
        define_commands(out);
    else if (starts_with(at, "@WORDS@"))
        fprintf(out, "%d", BRIDGE_WORDS);
    else if (starts_with(at, "@VIEW@"))
        fprintf(out, "%d", BRIDGE_VIEW);
    else if (starts_with(at, "@REPLY@"))
        fprintf(out, "%d", BRIDGE_REPLY);
    else
        return 0;
    return strcspn(at + 1, "@") + 2;
}

struct error *script_write(const char *template_path, FILE *out)
{
    AUTO_FREE char *reader = NULL, *template = file_read(template_path);
    if (!template)
        return error_new(ERROR_USAGE, "cannot read %s: %s.", template_path, strerror(errno));
    struct error *error = companion_find("gpumem.so", &reader);
    if (error)
        return error;
    if (strchr(reader, '\n') || strstr(reader, "$arg"))
        return error_new(ERROR_USAGE, "a gdb script cannot name %s.\nBuild in another folder.",
                         reader);
    for (const char *at = template; *at;) {
        size_t length = fill_in(out, at, reader);
        if (!length)
            fputc(at[length++], out);
        at += length;
    }
    return NULL;
}
