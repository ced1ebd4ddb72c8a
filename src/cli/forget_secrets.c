/* `alcove forget-secrets`: the way to keep everything else when the master key is lost. */
#include <stdio.h>

#include "alcove/cli/cli.h"
#include "alcove/service/admin/master_key.h"

int cli_forget_secrets(struct error *err)
{
    AUTO(db_close) struct db *db = db_open(err);

    if (!db || master_key_forget(db, err) < 0)
        return -1;
    puts("The secrets are deleted. Set them again after the next start.");
    return 0;
}
