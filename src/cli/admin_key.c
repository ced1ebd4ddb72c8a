/* `alcove admin-key`: the way back in when every administrator's key is lost. */
#include <stdio.h>

#include "alcove/cli/cli.h"
#include "alcove/service/tenancy/key.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

static const char usage[] =
    "Usage: alcove admin-key [--config FILE] [--state-dir DIR]\n\n"
    "Makes a new system administrator's key and prints it. It needs root, and works whether or\n"
    "not the daemon is running.\n";

int cli_admin_key(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *wanted =
        json_pack("{s:s, s:s}", "role", "system_admin", "name", "alcove admin-key");
    AUTO_JSON json_t *options = NULL, *key = NULL;
    AUTO(db_close) struct db *db = NULL;
    int proceed = flags_read(argc, argv, usage, &options, err);

    if (proceed <= 0)
        return proceed;
    if (folders_enter_database(doc_text(options, "state_dir"), NULL, err) < 0)
        return -1;
    db = db_open(err);
    key = db ? key_create(db, &(struct caller){0}, wanted, err) : NULL;
    if (!key)
        return -1;
    if (puts(doc_text(key, "key")) == EOF || fflush(stdout) == EOF)
        return error_errno(err, "print the key");
    return 0;
}
