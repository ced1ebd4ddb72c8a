/* `alcove admin-key` and `alcove forget-secrets`, once they have given root up. */
#include <stdio.h>

#include "alcove/cli/cli.h"
#include "alcove/service/admin/master_key.h"
#include "alcove/service/tenancy/key.h"

/* The way back in when every administrator's key is lost. */
int cli_admin_key(struct error *err)
{
    AUTO_JSON json_t *wanted =
        json_pack("{s:s, s:s}", "role", "system_admin", "name", "alcove admin-key");
    AUTO(db_close) struct db *db = db_open(err);
    AUTO_JSON json_t *key = db ? key_create(db, &(struct caller){0}, wanted, err) : NULL;

    if (!key)
        return -1;
    if (puts(doc_text(key, "key")) == EOF || fflush(stdout) == EOF)
        return error_errno(err, "print the key");
    return 0;
}

/* The way to keep everything else when the master key is lost. */
int cli_forget_secrets(struct error *err)
{
    AUTO(db_close) struct db *db = db_open(err);

    if (!db || master_key_forget(db, err) < 0)
        return -1;
    puts("The secrets are deleted. Set them again after the next start.");
    return 0;
}
