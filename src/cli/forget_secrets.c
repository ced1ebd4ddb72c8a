/* `alcove forget-secrets`: the way to keep everything else when the master key is lost. */
#include <stdio.h>
#include <string.h>

#include "alcove/cli/cli.h"
#include "alcove/service/admin/master_key.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

static const char usage[] =
    "Usage: alcove forget-secrets [--config FILE] [--state-dir DIR] --yes\n\n"
    "For a master key that is lost. Deletes every secret and account, and the configurations'\n"
    "environments, keys and added headers' values, for good. The next start takes a new master\n"
    "key. It needs root, and the daemon must be stopped.\n";

static bool take_consent(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        if (strcmp(argv[i], "--yes") == 0) {
            memmove(&argv[i], &argv[i + 1], (size_t)(*argc - i) * sizeof(*argv));
            --*argc;
            return true;
        }
    }
    return false;
}

int cli_forget_secrets(int argc, char **argv, struct error *err)
{
    bool consented = take_consent(&argc, argv);
    AUTO_JSON json_t *options = NULL;
    AUTO_FD int lock = -1;
    AUTO(db_close) struct db *db = NULL;
    int proceed = flags_read(argc, argv, usage, &options, err);

    if (proceed <= 0)
        return proceed;
    if (!consented)
        return error_set(err, ERROR_INVALID, CLI_USAGE,
                         "this deletes every secret for good; add --yes if you mean it");
    if (folders_enter_database(doc_text(options, "state_dir"), &lock, err) < 0)
        return -1;
    db = db_open(err);
    if (!db || master_key_forget(db, err) < 0)
        return -1;
    puts("The secrets are deleted. Set them again after the next start.");
    return 0;
}
