/* The messages of wire.h: what the launcher and init take, and what the server takes from them. */
#include <fcntl.h>
#include <sys/socket.h>

#include "alcove/base/fs.h"
#include "fuzz.h"
#include "guest/program.h"
#include "root/launcher/request.h"
#include "sandbox/local/local_files.h"
#include "sandbox/local/local_sandbox.h"
#include "sandbox/local/local_spawn.h"

#define CONTROL (-2)
#define MOST_REPLIES 4
#define MOST_LISTED 20

static void require_file_name(const char id[ID_SIZE])
{
    REQUIRE(!*id || (!id[ID_LENGTH] && strspn(id, "0123456789abcdef") == ID_LENGTH));
}

/* Root makes paths of these. */
static void check_launcher_request(struct input input)
{
    struct wire_launcher_request request;
    struct error err;

    fuzz_take(&input, &request, sizeof(request));
    if (request_check(&request, &err) < 0)
        return;
    require_file_name(request.image);
    require_file_name(request.packages);
    require_file_name(request.disk);
    require_file_name(request.target);
    if (request_starts_image(&request))
        REQUIRE(*request.image && wire_cpu_count(&request.limits) && request.limits.memory_mb);
}

static void add_strings(struct buf *bytes, char *const *strings)
{
    for (; *strings; strings++)
        buf_append(bytes, *strings, strlen(*strings) + 1);
}

/* Its parts, put together again, are the input. */
static void check_program(struct input input)
{
    AUTO_PROGRAM struct program program = {0};
    AUTO_BUF struct buf again = FUZZ_BUF;
    struct error err;
    AUTO_FD int file = fs_sealed("program", input.bytes, input.length, &err);

    if (program_read(file, &program, &err) < 0)
        return;
    REQUIRE(program.argv[0] && !strchr(program.script_name, '/'));
    buf_append(&again, input.bytes, sizeof(struct wire_program));
    add_strings(&again, (char *[]){(char *)program.cwd, (char *)program.script_name, NULL});
    add_strings(&again, program.argv);
    add_strings(&again, program.environment);
    buf_append(&again, program.script, program.script_length);
    REQUIRE(fuzz_same(&again, &program.bytes));
}

/* ---- An init that says what the input tells it to ---- */

static struct input script;
static struct msg_fds peers; /* of the sockets that it has passed */

static struct input take_counted(void)
{
    return fuzz_piece(&script, fuzz_byte(&script));
}

static int make_socket(void)
{
    struct input packet;
    struct error err;
    int passed;

    REQUIRE(msg_pair(&passed, &peers.fd[peers.count++], &err) == 0);
    for (int i = 0; i < MOST_REPLIES && (packet = take_counted()).length; i++)
        send(peers.fd[peers.count - 1], packet.bytes, packet.length, MSG_DONTWAIT);
    return passed;
}

static int make_descriptor(uint8_t kind)
{
    struct input contents;
    struct error err;

    if (kind == 's')
        return make_socket();
    if (kind != 'f')
        return open(kind == 'd' ? "/" : "/dev/null", O_RDONLY | O_CLOEXEC);
    contents = take_counted();
    return fs_sealed("passed", contents.bytes, contents.length, &err);
}

/* A form, the outcome, the start of the result, the error's kind and filling, and descriptors. */
static void reply_on(int channel)
{
    uint8_t form = fuzz_byte(&script);
    AUTO_FDS struct msg_fds fds = {0};
    struct input result, filling;
    struct wire_reply reply[2] = {{.outcome = fuzz_byte(&script)}};
    struct error err;

    result = take_counted();
    fuzz_take(&result, &reply->usage, sizeof(reply->usage));
    filling = take_counted();
    for (size_t i = 0; filling.length && i < sizeof(reply->error); i++)
        ((char *)&reply->error)[i] = filling.bytes[i % filling.length];
    for (; fds.count < (form & 3); fds.count++)
        fds.fd[fds.count] = make_descriptor(fuzz_byte(&script));
    msg_send(channel, reply, sizeof(*reply) + (form == 0x80) - (form == 0x81), &fds, 0, &err);
}

/* The linker puts the first in place of the server's msg_send(). */
__typeof__(msg_send) __wrap_msg_send, __real_msg_send;

int __wrap_msg_send(int socket, const void *bytes, size_t size, const struct msg_fds *fds,
                    int64_t deadline_ms, struct error *err)
{
    if (socket != CONTROL)
        return __real_msg_send(socket, bytes, size, fds, deadline_ms, err);
    for (int i = 0; i < MOST_REPLIES && script.length; i++)
        reply_on(fds->fd[0]);
    return 0;
}

static int try_listing(struct sandbox *sandbox, struct error *err)
{
    AUTO_LISTING struct sandbox_listing listing = {0};

    if (local_files_list(sandbox, "", true, MOST_LISTED, &listing, err) < 0)
        return -1;
    REQUIRE(listing.count <= MOST_LISTED);
    for (size_t i = 0; i < listing.count; i++) {
        REQUIRE(listing.entries[i].size <= INT64_MAX);
        REQUIRE(sandbox_listing_find(&listing, listing.entries[i].name));
    }
    return 0;
}

/* This init has no file on a sandbox's disk, so nothing that it passes may be taken for one. */
static int try_file(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_file *file = NULL;
    struct sandbox_entry entry;
    int result = local_files_open(sandbox, "a", &entry, &file, err);

    REQUIRE(!file);
    return result;
}

static int try_process(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_program program = {&languages[LANGUAGE_BASH], "", .cwd = "/",
                                      .wants_pid = script.length % 2};
    struct sandbox_process process;
    struct sandbox_exit exit;
    int result;

    if (local_spawn_start(sandbox, &program, &process, err) < 0)
        return -1;
    result = local_spawn_wait(sandbox, &process, &exit, err);
    local_spawn_forget(sandbox, &process);
    if (result == 0)
        REQUIRE(exit.code >= -1 && exit.code <= 255 && exit.signal >= 0 && exit.signal < 128 &&
                exit.peak_memory_bytes <= INT64_MAX);
    return result;
}

/* Nor is any socket of its own one on which the kernel answers. */
static int try_ports(struct sandbox *sandbox, struct error *err)
{
    REQUIRE(!local_ports_list(sandbox, err));
    return -1;
}

static size_t count_descriptors(void)
{
    size_t count = 0;

    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Whatever init says, the server's error is sound, and it keeps no descriptor. */
static void check_replies(struct input input)
{
    static int (*const calls[])(struct sandbox *, struct error *) = {try_listing, try_file,
                                                                     try_process, try_ports};
    struct local local = {.launcher = &LAUNCHER_NONE};
    struct local_sandbox instance = {.local = &local,
                                     .single_run = true,
                                     .control = CONTROL,
                                     .diagnostics = -1,
                                     .spares = {-1, -1}};
    size_t before = count_descriptors();
    struct error err;

    script = input;
    if (calls[fuzz_byte(&script) % COUNT_OF(calls)](&instance.sandbox, &err) < 0)
        fuzz_require_sound(&err);
    scope_close(&instance.diagnostics);
    msg_close_fds(&peers);
    REQUIRE(count_descriptors() == before);
}

const struct fuzz_part fuzz_parts[] = {
    {'l', check_launcher_request}, {'p', check_program}, {'r', check_replies}, {0}};
