#include "cli/certificate.h"

#include "alcove/base/clock.h"
#include "alcove/cli/cli.h"
#include "alcove/wire.h"

#define REPLY_WAIT_MS 10000

static int ask_launcher(int socket, struct msg_fds *files, struct error *err)
{
    const int64_t deadline_ms = clock_mono_ms() + REPLY_WAIT_MS;
    const struct wire_launcher_request request = {.op = WIRE_OPEN_TLS};
    AUTO_FD int ours = -1, theirs = -1;
    struct wire_reply reply;

    if (msg_pair(&ours, &theirs, err) < 0 ||
        msg_send(socket, &request, sizeof(request), MSG_FDS(theirs), deadline_ms, err) < 0)
        return error_wrap(err, "ask the launcher");
    scope_close(&theirs);
    if (msg_receive(ours, &reply, sizeof(reply), files, deadline_ms, err) < 0)
        return error_wrap(err,
                          "the process that opens tls.key does not answer, so restart the daemon");
    *err = reply.error;
    return files->count == WIRE_TLS_FDS ? 0 : -1;
}

static struct tls_identity *read_files(const struct msg_fds *files, struct error *err)
{
    return tls_read(files->fd[WIRE_FD_CERTIFICATE], files->fd[WIRE_FD_KEY], err);
}

struct tls_identity *certificate_fetch(const struct launcher *launcher, struct error *err)
{
    AUTO_FDS struct msg_fds files = {0};

    return ask_launcher(launcher->socket, &files, err) < 0 ? NULL : read_files(&files, err);
}

int cli_check_certificate(const struct msg_fds *files, struct error *err)
{
    AUTO(tls_release) struct tls_identity *identity = read_files(files, err);

    return identity ? tls_check_dates(identity, err) : -1;
}
