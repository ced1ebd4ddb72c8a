/* `alcove backup` and `alcove restore`. */
#include "root/backup/backup.h"

#include <string.h>

#include "root/command/command.h"
#include "root/privilege/privdrop.h"
#include "root/state/config_file.h"

static const char backup_usage[] =
    "Usage: alcove backup FOLDER [--config FILE] [--state-dir DIR]\n\n"
    "Makes the new folder FOLDER, with the database, secrets, skills, attachments, artifacts,\n"
    "persistent workspaces, snapshots, and every sandbox's disk. It needs root, and works whether\n"
    "or not the daemon is running. The templates are not in it. It exits with 3 if it\n"
    "had to leave out files that are lost or damaged.\n";

static const char restore_usage[] =
    "Usage: alcove restore FOLDER [--config FILE] [--state-dir DIR]\n\n"
    "Fills a state directory that has no database from the backup in FOLDER. It needs root, and\n"
    "the daemon must be stopped.\n";

static int run(int argc, char **argv, const char *usage,
               int (*work)(const json_t *, const char *, struct error *), struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    char *folder = NULL;
    int proceed = config_file_read(argc, argv, usage, &options, &folder, err);

    if (proceed <= 0)
        return proceed;
    if (!folder)
        return error_set(err, ERROR_INVALID, CLI_USAGE, "name the backup's folder; see --help");
    if (privdrop_check_root(err) < 0)
        return -1;
    for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/'; length--)
        folder[length - 1] = '\0';
    return work(options, folder, err);
}

int command_backup(int argc, char **argv, struct error *err)
{
    return run(argc, argv, backup_usage, backup_create, err);
}

int command_restore(int argc, char **argv, struct error *err)
{
    return run(argc, argv, restore_usage, backup_restore, err);
}
