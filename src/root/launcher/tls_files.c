#include "root/launcher/tls_files.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "root/privilege/privdrop.h"

#define OPEN_WAIT_S 10

static const char *const settings[WIRE_TLS_FDS] = {"tls.certificate", "tls.key"};

/* A folder's descriptor would lead on to other files. */
int tls_files_open(const char *const paths[WIRE_TLS_FDS], struct msg_fds *files, struct error *err)
{
    for (size_t i = 0; i < WIRE_TLS_FDS; i++) {
        const char *path = paths[i];
        AUTO_FD int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        struct stat info;

        if (file < 0 || fstat(file, &info) < 0)
            return error_errno(err, "open %s, %s", settings[i], path);
        if (!S_ISREG(info.st_mode))
            return error_field(err, settings[i], "%s, %s, is not a plain file", settings[i], path);
        files->fd[files->count++] = TAKE_FD(file);
    }
    return 0;
}

static bool passes_servers_folder(const char *path)
{
    AUTO_FREE char *folder = mem_strdup(path);
    struct stat info;

    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (stat(folder, &info) == 0 && info.st_uid == WIRE_SERVER_ID)
            return true;
    }
    return false;
}

int tls_files_check_paths(const char *const paths[WIRE_TLS_FDS], struct error *err)
{
    for (size_t i = 0; i < WIRE_TLS_FDS; i++) {
        const char *path = paths[i];
        AUTO_FREE char *real = realpath(path, NULL);

        if (passes_servers_folder(path) || (real && passes_servers_folder(real)))
            return error_field(err, settings[i],
                               "%s, %s, is in a folder of the server's; keep it where only root "
                               "can write",
                               settings[i], path);
    }
    return 0;
}

int tls_files_send(const struct launcher_job *job, struct error *err)
{
    const struct wire_reply reply = {.outcome = WIRE_DONE};
    AUTO_FDS struct msg_fds files = {0};

    alarm(OPEN_WAIT_S); /* a file system that hangs must not keep the launcher from ending */
    if (privdrop_close_others(&(struct msg_fds){1, {job->channel}}) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "confine the process that opens the TLS files");
    if (privdrop_set_capabilities("cap_dac_read_search=ep", err) < 0 ||
        tls_files_open(job->shared->tls_paths, &files, err) < 0)
        return -1;
    return msg_send(job->channel, &reply, sizeof(reply), &files, CLOCK_NEVER, err);
}
