/* The disk may have been used before, so any of these paths may be whatever code has made of it. */
#include "alcove/guest/trust.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"

#define MAX_BUNDLE (8U << 20)
#define OLDEST_PYTHON 8
#define NEWEST_PYTHON 24

/* update-ca-certificates rebuilds the bundle from the folder that this is in. */
#define SOURCE "/usr/local/share/ca-certificates/alcove-gateway.crt"

static const char *const python_prefixes[] = {"/opt/python", "/usr/local"};
static const char *const package_folders[] = {"site-packages", "dist-packages"};
static const char *const certifi_copies[] = {"certifi", "pip/_vendor/certifi"};

/* Stays on the root's own mount, where there is no device and nothing of init's. */
static int open_on_root(const char *path, unsigned flags)
{
    struct open_how how = {.flags = O_NONBLOCK | O_CLOEXEC | flags,
                           .mode = flags & O_CREAT ? 0644 : 0,
                           .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

/* A failure that matters shows when the folder is used. */
static void make_folder(const char *parent, const char *name)
{
    AUTO_FD int dir = open_on_root(parent, O_DIRECTORY);

    if (dir >= 0)
        mkdirat(dir, name, 0755);
}

static int open_regular(const char *path, unsigned flags)
{
    AUTO_FD int fd = open_on_root(path, O_RDWR | flags);
    struct stat found;

    if (fd < 0 || fstat(fd, &found) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(found.st_mode) ? TAKE_FD(fd) : -1;
}

static int add_to(const char *path, unsigned flags, const struct buf *pem, struct error *err)
{
    AUTO_FD int fd = open_regular(path, flags);
    AUTO_BUF struct buf old = BUF_INIT(MAX_BUNDLE);

    if (fd < 0)
        return error_errno(err, "open %s", path);
    if (buf_read_fd(&old, fd, err) < 0)
        return error_wrap(err, "%s", path);
    if (memmem(buf_text(&old), old.length, pem->data, pem->length))
        return 0;
    if (fs_write_all(fd, "\n", 1, err) < 0 || fs_write_all(fd, pem->data, pem->length, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

/* Python's certifi carries roots of its own. Most of these places won't exist. */
static void add_to_certifi(const char *library, const struct buf *pem)
{
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        for (size_t j = 0; j < COUNT_OF(certifi_copies); j++) {
            AUTO_FREE char *path =
                mem_printf("%s/%s/%s/cacert.pem", library, package_folders[i], certifi_copies[j]);

            add_to(path, 0, pem, &(struct error){0});
        }
    }
}

int trust_add(const struct files_call *call, struct error *err)
{
    AUTO_BUF struct buf pem = BUF_INIT(MAX_BUNDLE);

    if (lseek(call->file, 0, SEEK_SET) < 0 || buf_read_fd(&pem, call->file, err) < 0 || !pem.length)
        return error_internal(err, "init was given no certificates");
    /* An imported template may have no bundle. */
    make_folder("/etc", "ssl");
    make_folder("/etc/ssl", "certs");
    if (add_to(WIRE_CA_BUNDLE, O_CREAT, &pem, err) < 0)
        return -1;
    add_to(SOURCE, O_CREAT | O_TRUNC, &pem, &(struct error){0});
    for (size_t i = 0; i < COUNT_OF(python_prefixes); i++) {
        for (int minor = OLDEST_PYTHON; minor <= NEWEST_PYTHON; minor++) {
            AUTO_FREE char *library = mem_printf("%s/lib/python3.%d", python_prefixes[i], minor);

            add_to_certifi(library, &pem);
        }
    }
    guest_reply(call->channel, &(struct wire_reply){0}, NULL);
    return 0;
}
