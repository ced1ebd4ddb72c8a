/* `alcove admin-key`: the way back in when every administrator's key is lost. */
#include <stdio.h>

#include "alcove/cli/cli.h"
#include "alcove/service/tenancy/key.h"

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
