/* `alcove check-config`: finds a mistake before a restart does. */
#include <stdio.h>

#include "alcove/service/daemon/options.h"
#include "root/command/command.h"
#include "root/launcher/tls_files.h"
#include "root/privilege/privdrop.h"
#include "root/state/config_file.h"

static const char usage[] =
    "Usage: alcove check-config [--config FILE]\n\n"
    "Reads the configuration file as the daemon would, and names the line of the first mistake.\n"
    "It also checks the TLS certificate and its key, and changes nothing. Without --config, the\n"
    "file is /etc/alcove/alcove.conf.\n";

static int check_tls(const json_t *options, struct error *err)
{
    const char *paths[] = {doc_text(options, "tls.certificate"), doc_text(options, "tls.key")};
    AUTO_FDS struct msg_fds files = {0};

    if (tls_files_open(paths, &files, err) < 0)
        return -1;
    privdrop_try();
    return cli_check_certificate(&files, err);
}

int command_check_config(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    int proceed = config_file_read(argc, argv, usage, &options, NULL, err);
    const char *ca_file = doc_text(options, "gateway.ca_file");

    if (proceed <= 0)
        return proceed;
    if (!doc_text(options, "config_file"))
        return error_set(err, ERROR_NOT_FOUND, "no_config",
                         "there is no file to check; name one with --config");
    if (ca_file && access(ca_file, R_OK) < 0)
        return error_errno(err, "open gateway.ca_file, %s", ca_file);
    if (options_use_tls(options) && check_tls(options, err) < 0)
        return -1;
    printf("%s has no mistakes.\n", doc_text(options, "config_file"));
    return 0;
}
