#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/version.h"
#include "alcove/schema/doc.h"
#include "root/backup/backup.h"
#include "root/command/command.h"
#include "root/privilege/privdrop.h"
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv, struct error *err);
    const char *summary;
} commands[] = {
    {"serve", command_serve, "Run the daemon"},
    {"check-config", command_check_config, "Look for mistakes in the configuration file"},
    {"doctor", command_doctor, "Say what this host lacks, by launching a real sandbox"},
    {"backup", command_backup, "Copy the state into a new folder, even while it serves"},
    {"restore", command_restore, "Fill an empty state directory from a backup"},
    {"admin-key", command_admin_key, "Make a new system administrator's key"},
    {"forget-secrets", command_forget_secrets, "Delete every secret, if the master key is lost"},
    {"openapi", cli_openapi, "Print the OpenAPI document"},
    {"config-schema", cli_config_schema, "Print the schema of the configuration file"},
    {"template", command_template, "Build, import, list and remove templates"},
    {0},
};

static void print_usage(FILE *to)
{
    fputs("Usage: alcove COMMAND [OPTION...]\n\n", to);
    for (const struct command *command = commands; command->name; command++)
        fprintf(to, "  %-15s %s\n", command->name, command->summary);
    fputs("\n'alcove COMMAND --help' describes a command; 'alcove --version' gives the version.\n",
          to);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct error err = {0};

    if (command->run == cli_openapi || command->run == cli_config_schema)
        privdrop_try();
    if (command->run(argc, argv, &err) >= 0)
        return 0;
    text_hide_controls(err.detail, strlen(err.detail)); /* it may quote the server, or a child */
    fprintf(stderr, "alcove %s: %s\n", command->name, err.detail);
    if (text_equal(err.code, BACKUP_INCOMPLETE))
        return 3;
    return text_equal(err.code, CLI_USAGE) ? 2 : 1;
}

/* A file that took the place of a closed one would reach the launcher, or be written by the log. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        /* NOLINTNEXTLINE(android-cloexec-open): children are meant to inherit it */
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";

    if (!fill_standard_descriptors())
        return 1;
    umask(022);
    mem_init();
    doc_init();
    for (const struct command *command = commands; command->name; command++)
        if (text_equal(name, command->name))
            return run(command, argc - 1, argv + 1);
    if (text_equal(name, "--version")) {
        puts("alcove " ALCOVE_VERSION);
        return 0;
    }
    if (text_equal(name, "--help") || text_equal(name, "-h")) {
        print_usage(stdout);
        return 0;
    }
    if (*name)
        fprintf(stderr, "alcove: there is no command \"%s\"\n\n", name);
    print_usage(stderr);
    return 2;
}
