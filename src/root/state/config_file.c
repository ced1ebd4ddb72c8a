#include "root/state/config_file.h"

#include <getopt.h>
#include <stdio.h>

#include "alcove/cli/cli.h"
#include "alcove/service/daemon/options.h"

static const struct option flags[] = {
    {"config", required_argument, NULL, 'c'},
    {"state-dir", required_argument, NULL, 's'},
    {"listen", required_argument, NULL, 'l'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

int flags_read_with_operand(int argc, char **argv, const char *usage, json_t **options,
                            char **operand, struct error *err)
{
    AUTO_JSON json_t *overrides = json_object();
    const char *path = NULL;

    for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (flag == 'h')
            return fputs(usage, stdout) < 0 ? error_errno(err, "write") : 0;
        if (flag == 'c')
            path = optarg;
        else if (flag == 's' || flag == 'l')
            /* Unchecked, since a path need not be UTF-8. */
            json_object_set_new(overrides, flag == 's' ? "state_dir" : "listen",
                                json_string_nocheck(optarg));
        else
            return error_set(err, ERROR_INVALID, CLI_USAGE, "%s %s; see --help", argv[optind - 1],
                             flag == ':' ? "needs a value" : "is not an option");
    }
    if (operand && optind < argc)
        *operand = argv[optind++];
    if (optind < argc)
        return error_set(err, ERROR_INVALID, CLI_USAGE, "%s is not an option; see --help",
                         argv[optind]);
    /* Its other folders belong to its own state directory. */
    if (!path && !json_object_get(overrides, "state_dir"))
        path = options_installed_file();
    if (path)
        json_object_set_new(overrides, "config_file", json_string_nocheck(path));
    *options = options_load(path, err);
    if (!*options)
        return -1;
    json_object_update(*options, overrides);
    return 1;
}

int flags_read(int argc, char **argv, const char *usage, json_t **options, struct error *err)
{
    return flags_read_with_operand(argc, argv, usage, options, NULL, err);
}
