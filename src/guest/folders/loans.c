#include "guest/folders/loans.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/text.h"
#include "guest/folders/run_text.h"
#include "guest/folders/upload_copy.h"
#include "guest/folders/working_folder.h"

#define MOST_MS 2000

#define EACH_LOAN(name, loans)                                                             \
    for (const char *(name) = buf_text(loans); (name) < buf_text(loans) + (loans)->length; \
         (name) += strlen(name) + 1)

static struct upload_copies copies_of(const struct guest *guest, int uploads)
{
    return (struct upload_copies){guest, UPLOAD_COPY_LENT, uploads, .dir = guest->workdir};
}

static void take_back(const struct upload_copies *copies, const char *name)
{
    if (upload_copy_is_untouched(copies, name))
        unlinkat(copies->dir, name, 0);
}

/* Code that makes a link of that name would find it taken. */
static bool makes_links(const char *text)
{
    return run_text_has_command(text, "ln") || strstr(text, "symlink") || strstr(text, "os.link(");
}

void loans_make(struct buf *loans, const struct guest *guest, const char *text)
{
    AUTO_FD int uploads = upload_copy_open_folder(guest);
    AUTO(closedir) DIR *items = fs_list(uploads, ".", &(struct error){0});
    struct upload_copies copies = copies_of(guest, uploads);
    int64_t deadline = clock_mono_ms() + MOST_MS;
    struct stat taken;

    loans_renew(loans, guest);
    if (!items || makes_links(text))
        return;
    for (const struct dirent *item; clock_mono_ms() < deadline && (item = fs_next(items));) {
        const char *name = item->d_name;

        if (run_text_has_bare_name(text, name) && !run_text_has_upload_path(text, name) &&
            fstatat(copies.dir, name, &taken, AT_SYMLINK_NOFOLLOW) < 0 &&
            buf_append(loans, name, strlen(name) + 1) == 0)
            upload_copy_add(&copies, name);
    }
}

void loans_renew(const struct buf *loans, const struct guest *guest)
{
    AUTO_FD int uploads = loans->length ? upload_copy_open_folder(guest) : -1;
    struct upload_copies copies = copies_of(guest, uploads);

    EACH_LOAN (name, loans)
        if (upload_copy_is_untouched(&copies, name) && !upload_copy_is_current(&copies, name) &&
            upload_copy_make(&copies, name) < 0)
            take_back(&copies, name);
}

void loans_take_back(struct buf *loans, const struct guest *guest)
{
    const struct upload_copies copies = copies_of(guest, -1);

    if (!loans->length || working_folder_is_in_use(guest->workdir))
        return;
    EACH_LOAN (name, loans)
        take_back(&copies, name);
    buf_consume(loans, loans->length);
}

void loans_take_back_old(const struct guest *guest)
{
    AUTO_FD int uploads = upload_copy_open_folder(guest);
    AUTO(closedir) DIR *items = fs_list(uploads, ".", &(struct error){0});
    const struct upload_copies copies = copies_of(guest, uploads);
    int64_t deadline = clock_mono_ms() + MOST_MS;

    for (const struct dirent *item; items && clock_mono_ms() < deadline && (item = fs_next(items));)
        take_back(&copies, item->d_name);
}
