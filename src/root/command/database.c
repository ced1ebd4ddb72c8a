/*
 * `alcove admin-key` and `alcove forget-secrets`. The database is the serving user's to write, so
 * they give root up before they read it.
 */
#include <string.h>

#include "alcove/base/fs.h"
#include "root/command/command.h"
#include "root/privilege/privdrop.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

static const char admin_key_usage[] =
    "Usage: alcove admin-key [--config FILE] [--state-dir DIR]\n\n"
    "Makes a new system administrator's key and prints it. It needs root, and works whether or\n"
    "not the daemon is running.\n";

static const char forget_secrets_usage[] =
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

/* With `lock`, no daemon may be using it. */
static int enter_data_dir(const json_t *options, int *lock, struct error *err)
{
    const char *path = doc_text(options, "state_dir");
    AUTO_FD int state_dir = -1, data_dir = -1;

    if (privdrop_check_root(err) < 0 || (state_dir = folders_open_used_state(path, err)) < 0 ||
        (data_dir = fs_open_dir(state_dir, "data", err)) < 0)
        return -1;
    if (lock && (*lock = folders_lock_state(state_dir, path, err)) < 0)
        return error_wrap(err, "stop the daemon first");
    return privdrop_enter(data_dir, err);
}

int command_admin_key(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    int proceed = config_file_read(argc, argv, admin_key_usage, &options, NULL, err);

    if (proceed <= 0)
        return proceed;
    return enter_data_dir(options, NULL, err) < 0 ? -1 : cli_admin_key(err);
}

int command_forget_secrets(int argc, char **argv, struct error *err)
{
    bool consented = take_consent(&argc, argv);
    AUTO_JSON json_t *options = NULL;
    AUTO_FD int lock = -1;
    int proceed = config_file_read(argc, argv, forget_secrets_usage, &options, NULL, err);

    if (proceed <= 0)
        return proceed;
    if (!consented)
        return error_set(err, ERROR_INVALID, CLI_USAGE,
                         "this deletes every secret for good; add --yes if you mean it");
    return enter_data_dir(options, &lock, err) < 0 ? -1 : cli_forget_secrets(err);
}
