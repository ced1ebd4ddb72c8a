#include "sandbox/copy_between.h"

#include <poll.h>

#include "alcove/base/clock.h"

#define LONGEST_MS (30 * 60 * 1000)
#define ERRORS_MAX 512

struct side {
    struct sandbox *sandbox; /* NULL until its program has started */
    struct sandbox_process process;
    bool errors_open, ended;
    struct buf errors;
};

static void side_release(struct side *side)
{
    if (side->sandbox)
        side->sandbox->ops->forget(side->sandbox, &side->process);
    buf_release(&side->errors);
}

#define AUTO_SIDE __attribute__((cleanup(side_release)))

static int start(struct side *side, struct sandbox *sandbox, enum sandbox_helper helper,
                 const char *folder, struct error *err)
{
    struct sandbox_program program = {.helper = helper, .cwd = folder};

    if (sandbox->ops->spawn(sandbox, &program, &side->process, err) < 0)
        return -1;
    side->sandbox = sandbox;
    side->errors_open = true;
    side->errors = BUF_INIT(ERRORS_MAX);
    return 0;
}

static void watch(const struct side *side, struct pollfd watched[2])
{
    watched[0] = (struct pollfd){side->errors_open ? side->process.output[1] : -1, POLLIN, 0};
    watched[1] = (struct pollfd){side->ended ? -1 : side->process.ended, POLLIN, 0};
}

static int handle_events(struct side *side, const struct pollfd watched[2], struct error *err)
{
    char bytes[ERRORS_MAX];
    ssize_t got = watched[0].revents ? read(side->process.output[1], bytes, sizeof(bytes)) : -1;
    struct sandbox_exit exit;

    if (got > 0)
        buf_append(&side->errors, bytes, (size_t)got);
    side->errors_open &= got != 0;
    if (!watched[1].revents)
        return 0;
    side->ended = true;
    if (side->sandbox->ops->wait(side->sandbox, &side->process, &exit, err) < 0)
        return -1;
    if (exit.code == 0)
        return 0;
    return error_set(err, ERROR_CONFLICT, "copy_failed",
                     "the archive program failed (status %d, signal %d): %s", exit.code,
                     exit.signal, buf_text(&side->errors));
}

/* At the end of the archive, or of its reader, it closes the reader's input. */
static void pass_bytes(const struct side *packer, struct side *unpacker, struct buf *pending)
{
    char chunk[65536];
    ssize_t moved = pending->length ? write(unpacker->process.input, pending->data, pending->length)
                                    : read(packer->process.output[0], chunk, sizeof(chunk));

    if (moved > 0 && pending->length)
        buf_consume(pending, (size_t)moved);
    else if (moved > 0)
        buf_append(pending, chunk, (size_t)moved);
    else if (moved == 0 || errno != EAGAIN)
        scope_close(&unpacker->process.input);
}

int copy_between_folder(struct sandbox *from, struct sandbox *to, const char *folder,
                        struct error *err)
{
    AUTO_SIDE struct side packer = {0}, unpacker = {0};
    AUTO_BUF struct buf pending = BUF_INIT(SIZE_MAX / 4);
    int64_t deadline = clock_mono_ms() + LONGEST_MS;

    if (start(&packer, from, SANDBOX_PACK, folder, err) < 0 ||
        start(&unpacker, to, SANDBOX_UNPACK, folder, err) < 0)
        return -1;
    while (!packer.ended || !unpacker.ended) {
        struct pollfd watched[5] = {{unpacker.process.input, POLLOUT, 0}};

        if (!pending.length && unpacker.process.input >= 0)
            watched[0] = (struct pollfd){packer.process.output[0], POLLIN, 0};
        watch(&packer, watched + 1);
        watch(&unpacker, watched + 3);
        if (poll(watched, COUNT_OF(watched), clock_timeout(deadline)) == 0)
            return error_internal(err, "copying it took too long");
        if (watched[0].revents)
            pass_bytes(&packer, &unpacker, &pending);
        if (handle_events(&packer, watched + 1, err) < 0 ||
            handle_events(&unpacker, watched + 3, err) < 0)
            return -1;
    }
    /* A link that breaks ends the output too, and an archive may be cut between two files. */
    return from->ops->alive(from) ? 0 : sandbox_gone(err);
}
