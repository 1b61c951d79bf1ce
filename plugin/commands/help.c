#include "commands/command.h"

enum { NAME_WIDTH = 22 };

static void print_entry(FILE *out, const char *name, const char *value, const char *help)
{
    int width = fprintf(out, "  %s%s%s", name, value ? " " : "", value ? value : "");
    fprintf(out, "%*s  %s\n", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "", help);
}

void help_overview(FILE *out, enum command_place place)
{
    fputs("Find out who holds a PyTorch job's GPU memory.\n", out);
    fprintf(out, "Usage: gpumem COMMAND [OPTIONS]%s\n\n",
            place == IN_SHELL ? " [--pid N | --core FILE]" : "");
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->place & place)
            print_entry(out, (*command)->name, (*command)->operand, (*command)->summary);
    if (place == IN_SHELL) {
        fputs("\nInside the debugger, also:\n", out);
        for (const struct command *const *command = commands; *command; command++)
            if ((*command)->place == IN_DEBUGGER)
                print_entry(out, (*command)->name, (*command)->operand, (*command)->summary);
    }
    fprintf(out, "\n`%s` lists a command's options.\n",
            place == IN_SHELL ? "gpumem help COMMAND" : "help gpumem COMMAND");
}

void help_command(FILE *out, const struct command *command, enum command_place place)
{
    struct option_lists options = command_options(command, place);
    fprintf(out, "%s.\nUsage: gpumem %s%s%s%s\n", command->summary, command->name,
            options.lists[0] ? " [OPTIONS]" : "", command->operand ? " " : "",
            command->operand ? command->operand : "");
    if (command->details)
        fprintf(out, "\n%s\n", command->details);
    if (options.lists[0])
        fputc('\n', out);
    for (const struct option_spec *const *list = options.lists; *list; list++)
        for (const struct option_spec *option = *list; option->name; option++)
            print_entry(out, option->name, option->value, option->help);
}
