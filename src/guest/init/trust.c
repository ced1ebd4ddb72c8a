/* The disk may have been used before, so any of these paths may be whatever code has made of it. */
#include "guest/init/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MAX_BUNDLE (8U << 20)
#define OLDEST_PYTHON 8
#define NEWEST_PYTHON 24
#define DRAFT ".alcove-bundle"

/* update-ca-certificates rebuilds the bundle from the folder that this is in. */
#define SOURCE "/usr/local/share/ca-certificates/alcove-gateway.crt"
/*
 * In a built template SOURCE is a link to this, and certifi's bundles are links to the system's.
 * That spares each launch the overlay's copies of their folders.
 */
#define LINKED_SOURCE "/etc/ssl/alcove-gateway.crt"

static const char *const python_prefixes[] = {"/opt/python", "/usr/local"};
static const char *const package_folders[] = {"site-packages", "dist-packages"};

struct certificates {
    const char *added;
    const char *roots;
};

/* Stays on the root's own mount, where there is no device and nothing of init's. */
static int open_on_root(const char *path, unsigned flags)
{
    return fs_openat2(AT_FDCWD, path, O_NONBLOCK | flags, RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS);
}

/* A failure that matters shows when the folder is used. */
static void make_folder(const char *parent, const char *name)
{
    AUTO_FD int dir = open_on_root(parent, O_DIRECTORY);

    if (dir >= 0)
        mkdirat(dir, name, 0755);
}

/* Gives a descriptor for writing, or -1. */
static int open_draft(int dir)
{
    unlinkat(dir, DRAFT, 0);
    return openat(dir, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

/*
 * Puts a new file in the place of `path`: all of `old` unless that is -1, and then the two texts.
 * Appending would have the overlay copy the template's file and wait for the disk.
 */
static int replace(const char *path, int old, const char *first, const char *second,
                   struct error *err)
{
    AUTO_FREE char *folder = mem_strndup(path, (size_t)(text_last_part(path) - path));
    AUTO_FD int dir = open_on_root(folder, O_DIRECTORY);
    AUTO_FD int fd = dir < 0 ? -1 : open_draft(dir);
    struct stat found;

    if (fd < 0)
        return error_errno(err, "write %s", path);
    if ((old < 0 ||
         (fstat(old, &found) == 0 && sendfile(fd, old, NULL, MAX_BUNDLE) == found.st_size)) &&
        fs_write_all(fd, first, strlen(first), err) == 0 &&
        fs_write_all(fd, second, strlen(second), err) == 0 &&
        renameat(dir, DRAFT, dir, text_last_part(path)) == 0)
        return 0;
    error_fill_errno(err, "write %s", path);
    unlinkat(dir, DRAFT, 0);
    return -1;
}

static bool ends_with(int fd, off_t size, const char *text)
{
    size_t length = strlen(text);
    AUTO_FREE char *end = mem_zero(length + 1, 1);

    return pread(fd, end, length, size - (off_t)length) > 0 && text_equal(end, text);
}

/*
 * Gives whether it changed the bundle. It reads only the end, since each start of a sandbox waits
 * for this, and a certificate that is there twice does no harm. A power cut can leave a bundle
 * empty that was written just before.
 */
static int add_to(const char *link, const struct certificates *certificates, struct error *err)
{
    AUTO_FREE char *path = realpath(link, NULL);
    AUTO_FD int fd = path ? open_on_root(path, 0) : -1;
    struct stat found;

    if (fd < 0 || fstat(fd, &found) < 0)
        return error_errno(err, "open %s", link);
    if (!S_ISREG(found.st_mode) || found.st_size > MAX_BUNDLE)
        return error_internal(err, "%s is not a bundle of certificates", link);
    if (ends_with(fd, found.st_size, certificates->added))
        return 0;
    if (replace(path, fd, found.st_size ? "\n" : certificates->roots, certificates->added, err) < 0)
        return -1;
    return 1;
}

/* Python's certifi carries roots of its own. Most of these places won't exist. */
static void add_to_certifi(const char *package, const struct certificates *certificates)
{
    for (size_t i = 0; i < COUNT_OF(python_prefixes); i++) {
        for (int minor = OLDEST_PYTHON; minor <= NEWEST_PYTHON; minor++) {
            AUTO_FREE char *library = mem_printf("%s/lib/python3.%d", python_prefixes[i], minor);

            for (size_t j = 0; j < COUNT_OF(package_folders) && access(library, F_OK) == 0; j++) {
                AUTO_FREE char *path =
                    mem_printf("%s/%s/%s/cacert.pem", library, package_folders[j], package);

                add_to(path, certificates, &(struct error){0});
            }
        }
    }
}

/* An imported template may have no bundle. */
static int make_bundle(const struct certificates *certificates, struct error *err)
{
    make_folder("/etc", "ssl");
    make_folder("/etc/ssl", "certs");
    return replace(WIRE_CA_BUNDLE, -1, certificates->roots, certificates->added, err) < 0 ? -1 : 1;
}

static bool has_links(void)
{
    char target[sizeof(LINKED_SOURCE) + 1] = "";

    return readlink(SOURCE, target, sizeof(target) - 1) > 0 && text_equal(target, LINKED_SOURCE);
}

static int add_to_bundles(const struct certificates *certificates, bool fully, struct error *err)
{
    int changed = access(WIRE_CA_BUNDLE, F_OK) == 0 ? add_to(WIRE_CA_BUNDLE, certificates, err)
                                                    : make_bundle(certificates, err);
    bool is_linked = changed > 0 && has_links();

    if (changed < 0)
        return -1;
    if (changed)
        replace(is_linked ? LINKED_SOURCE : SOURCE, -1, "", certificates->added,
                &(struct error){0});
    if ((changed && !is_linked) || fully)
        add_to_certifi("certifi", certificates);
    if (fully)
        add_to_certifi("pip/_vendor/certifi", certificates);
    return 0;
}

int trust_add(const struct files_call *call, struct error *err)
{
    struct stat given;
    char *texts = fstat(call->file, &given) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)given.st_size, PROT_READ, MAP_PRIVATE, call->file, 0);
    int result;

    if (texts == MAP_FAILED)
        return error_errno(err, "read the certificates");
    result = add_to_bundles(&(struct certificates){texts, strchr(texts, '\0') + 1},
                            call->request->op == WIRE_TRUST_FULLY, err);
    munmap(texts, (size_t)given.st_size);
    if (result == 0)
        guest_reply(call->channel, &(struct wire_reply){0}, NULL);
    return result;
}
