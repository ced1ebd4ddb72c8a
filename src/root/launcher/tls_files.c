#include "root/launcher/tls_files.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/msg.h"
#include "alcove/service/daemon/options.h"
#include "root/privilege/privdrop.h"

#define SOCKET_FD 3
#define ANSWER_MS 10000

static const char *const file_options[] = {"tls.certificate", "tls.key"};

/* The files come beside it, unless it has an error. */
struct answer {
    unsigned asked;
    struct error error;
};

/* A folder's descriptor would lead on to other files. */
static int open_files(const json_t *options, struct msg_fds *files, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(file_options); i++) {
        const char *path = doc_text(options, file_options[i]);
        AUTO_FD int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        struct stat info;

        if (file < 0 || fstat(file, &info) < 0)
            return error_errno(err, "open %s, %s", file_options[i], path);
        if (!S_ISREG(info.st_mode))
            return error_field(err, file_options[i], "%s, %s, is not a plain file", file_options[i],
                               path);
        files->fd[files->count++] = TAKE_FD(file);
    }
    return 0;
}

static bool answer_once(const json_t *options)
{
    AUTO_FDS struct msg_fds files = {0};
    struct answer answer = {0};
    struct error err;

    if (msg_receive(SOCKET_FD, &answer.asked, sizeof(answer.asked), NULL, CLOCK_NEVER, &err) < 0)
        return false;
    if (open_files(options, &files, &answer.error) < 0)
        msg_close_fds(&files);
    return msg_send(SOCKET_FD, &answer, sizeof(answer), &files, CLOCK_NEVER, &err) == 0;
}

static _Noreturn void become_porter(int socket, const json_t *options)
{
    cap_t reading = cap_from_text("cap_dac_read_search=ep");

    if (dup2(socket, SOCKET_FD) < 0 || close_range(SOCKET_FD + 1, ~0U, 0) < 0 || !reading ||
        cap_set_proc(reading) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_NAME, "alcove-porter", 0, 0, 0) < 0)
        _exit(1);
    while (answer_once(options))
        continue;
    _exit(0);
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

/* The server could put a link there, and so be given any of root's files. */
static int check_places(const json_t *options, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(file_options); i++) {
        const char *path = doc_text(options, file_options[i]);
        AUTO_FREE char *real = realpath(path, NULL);

        if (passes_servers_folder(path) || (real && passes_servers_folder(real)))
            return error_field(err, file_options[i],
                               "%s, %s, is in a folder of the server's; keep it where only root "
                               "can write",
                               file_options[i], path);
    }
    return 0;
}

int porter_start(struct porter *porter, const json_t *options, struct error *err)
{
    AUTO_FD int theirs = -1;

    if (!options_use_tls(options))
        return 0;
    if (check_places(options, err) < 0 || msg_pair(&porter->socket, &theirs, err) < 0)
        return -1;
    porter->pid = fork();
    if (porter->pid == 0)
        become_porter(theirs, options);
    return porter->pid < 0 ? error_errno(err, "start the process that opens tls.key") : 0;
}

static int ask(struct porter *porter, struct answer *answer, struct msg_fds *files,
               struct error *err)
{
    const int64_t deadline_ms = clock_mono_ms() + ANSWER_MS;

    porter->asked++;
    if (msg_send(porter->socket, &porter->asked, sizeof(porter->asked), NULL, deadline_ms, err) < 0)
        return -1;
    /* An earlier answer may have come too late. */
    do {
        msg_close_fds(files);
        if (msg_receive(porter->socket, answer, sizeof(*answer), files, deadline_ms, err) < 0)
            return -1;
    } while (answer->asked != porter->asked);
    return 0;
}

struct tls_identity *porter_fetch(struct porter *porter, struct error *err)
{
    AUTO_FDS struct msg_fds files = {0};
    struct answer answer;

    if (ask(porter, &answer, &files, err) < 0) {
        error_prefix(err, "the process that opens tls.key does not answer, so restart the daemon");
        return NULL;
    }
    if (files.count == COUNT_OF(file_options))
        return tls_read(files.fd[0], files.fd[1], err);
    *err = answer.error;
    return NULL;
}

void porter_stop(struct porter *porter)
{
    /* Its end closes when it exits, unless a file system keeps it. */
    if (porter->pid > 0 && shutdown(porter->socket, SHUT_WR) == 0 &&
        poll(&(struct pollfd){.fd = porter->socket}, 1, ANSWER_MS) > 0)
        waitpid(porter->pid, NULL, 0);
    scope_close(&porter->socket);
    porter->pid = 0;
}

struct tls_identity *porter_fetch_unaided(const json_t *options, struct error *err)
{
    AUTO_FDS struct msg_fds files = {0};

    return open_files(options, &files, err) < 0 ? NULL : tls_read(files.fd[0], files.fd[1], err);
}
