/* Only root can look into an image. This looks only for the interpreters of the table of languages.
 */
#include "root/launcher/workers.h"

#include <fcntl.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/language.h"
#include "alcove/base/mem.h"

#define ENV_MAX 65536
#define PATH_LINE "\nPATH="

/* Whatever is not plainly missing counts as there. Links resolve as they will in a sandbox. */
static bool may_be_there(int root, const char *folder, const char *program)
{
    AUTO_FREE char *path = mem_printf("%s/%s", folder, program);
    AUTO_FD int found = fs_openat2(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);

    return found >= 0 || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP);
}

static uint32_t search(int root, char *folders)
{
    uint32_t found = 0;

    for (const char *folder; (folder = strsep(&folders, ":"));)
        for (int i = 0; i < LANGUAGE_COUNT; i++)
            if (may_be_there(root, folder, languages[i].interpreter))
                found |= 1U << i;
    return found;
}

int languages_find(const struct launcher_job *job, struct error *err)
{
    AUTO_FREE char *path = mem_printf("images/%s", job->request.image);
    AUTO_FD int image = fs_open_dir(job->shared->templates, path, err);
    AUTO_FD int root = image < 0 ? -1 : fs_open_dir(image, "private/rootfs", err);
    AUTO_BUF struct buf variables = BUF_INIT(ENV_MAX);
    struct wire_reply reply = {0};
    char *folders;

    buf_puts(&variables, "\n");
    if (root < 0 || fs_read_file(image, "env", &variables, err) < 0)
        return -1;
    if (!(folders = strstr(variables.data, PATH_LINE)))
        return error_internal(err, "the template sets no PATH");
    folders += strlen(PATH_LINE);
    reply.languages = search(root, strsep(&folders, "\n"));
    return msg_send(job->channel, &reply, sizeof(reply), NULL, CLOCK_NEVER, err);
}
