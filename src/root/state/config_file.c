#include "root/state/config_file.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

#include "alcove/base/buf.h"
#include "alcove/cli/cli.h"
#include "alcove/service/daemon/options.h"

#define CA_FILE_MAX (4U << 20)

static const struct option flags[] = {
    {"config", required_argument, NULL, 'c'},
    {"state-dir", required_argument, NULL, 's'},
    {"listen", required_argument, NULL, 'l'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

int config_file_read(int argc, char **argv, const char *usage, json_t **options, char **operand,
                     struct error *err)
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

int config_file_read_ca(const json_t *options, char **pem, struct error *err)
{
    const char *path = doc_text(options, "gateway.ca_file");
    AUTO_FD int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_BUF struct buf text = BUF_INIT(CA_FILE_MAX);

    if (!path)
        return 0;
    if (file < 0)
        return error_errno(err, "open gateway.ca_file, %s", path);
    if (buf_read_fd(&text, file, err) < 0)
        return error_wrap(err, "gateway.ca_file, %s", path);
    *pem = buf_take(&text);
    return 0;
}

int config_file_read_store_ca(const json_t *options, char **pem, struct error *err)
{
    bool has_store = doc_text(options, "storage.url") || doc_text(options, "storage.previous.url");

    return has_store ? config_file_read_ca(options, pem, err) : 0;
}
