#include "guest/folders/undelivered.h"

#include <endian.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "guest/files.h"
#include "guest/folders/upload_copy.h"
#include "guest/listing.h"

#define MOST_COMPARED 5000 /* entries of each folder */
#define ZIP_TAIL_BYTES (4U << 20)
#define TELLING_SIZE                                                             \
    2048 /* two files of one type that are larger seldom have one size by chance \
          */

/* A header of a zip's central directory, by section 4.3.12 of its specification. */
#define ZIP_HEADER "PK\1\2"
enum {
    ZIP_SIZE_AT = 24,
    ZIP_NAME_LENGTH_AT = 28,
    ZIP_NAME_AT = 46
};

struct document {
    struct wire_entry entry;
    char *path;
    bool is_known;
};

struct check {
    const struct guest *guest;
    int64_t since_ns, deadline;
    struct document *documents, *end;
    uint64_t compared_bytes;
};

static void note(struct undelivered_known *known, struct wire_entry entry)
{
    size_t at = known->count++ % UNDELIVERED_MOST_KNOWN;

    known->files[at].inode = entry.inode;
    known->files[at].size = entry.size;
    known->files[at].modified_ns = entry.modified_ns;
}

void undelivered_note_put(struct undelivered_known *known, int file)
{
    struct stat found;

    if (fstat(file, &found) == 0)
        note(known, files_entry_of(&found));
}

void undelivered_note_uploads(struct undelivered_known *known, const struct guest *guest)
{
    AUTO_FD int uploads = upload_copy_open_folder(guest);
    AUTO_BUF struct buf entries = BUF_INIT(LISTING_MAX);

    if (uploads >= 0)
        listing_make(guest, uploads, WIRE_LIST_FOLDER, UNDELIVERED_MOST_KNOWN, &entries);
    for (struct listing_item item = {0}; listing_next(&entries, &item);)
        note(known, item.entry);
}

bool undelivered_was_noted(const struct undelivered_known *known, const struct wire_entry *entry)
{
    for (size_t i = 0; i < MIN(known->count, UNDELIVERED_MOST_KNOWN); i++)
        if (known->files[i].inode == entry->inode && known->files[i].size == entry->size &&
            known->files[i].modified_ns == entry->modified_ns)
            return true;
    return false;
}

static const char *ending_of(const char *path)
{
    const char *dot = strrchr(text_last_part(path), '.');

    return dot ? dot : "";
}

/* A document's pictures are members under other names. */
static void note_member(struct check *check, const char *name, uint64_t size)
{
    for (struct document *at = check->documents; at < check->end; at++)
        if (at->entry.size == size)
            at->is_known |= size < TELLING_SIZE
                                ? text_equal(text_last_part(name), text_last_part(at->path))
                                : strcasecmp(ending_of(name), ending_of(at->path)) == 0;
}

static bool is_zip(const char *path)
{
    static const char *const endings[] = {".zip", ".docx", ".xlsx", ".xlsm", ".pptx",
                                          ".odt", ".ods",  ".odp",  ".epub"};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (strcasecmp(ending_of(path), endings[i]) == 0)
            return true;
    return false;
}

/* Python unpacks a zip without its files' times, so only its directory tells what came from it. */
static void search_zip(struct check *check, int dir, const struct listing_item *zip)
{
    size_t length = MIN(zip->entry.size, ZIP_TAIL_BYTES);
    AUTO_FD int file = upload_copy_open_file(check->guest, dir, zip->name);
    AUTO_FREE char *tail = mem_resize(NULL, length + 1, 1);
    const char *end = tail + length;

    if (pread(file, tail, length, (off_t)(zip->entry.size - length)) != (ssize_t)length)
        return;
    for (const char *at = tail; (at = memmem(at, (size_t)(end - at), ZIP_HEADER, 4)) &&
                                end - at > ZIP_NAME_AT && clock_mono_ms() < check->deadline;
         at++) {
        AUTO_FREE char *name = NULL;
        uint16_t name_length;
        uint32_t size;

        memcpy(&size, at + ZIP_SIZE_AT, sizeof(size));
        memcpy(&name_length, at + ZIP_NAME_LENGTH_AT, sizeof(name_length));
        name = mem_strndup(at + ZIP_NAME_AT,
                           MIN(le16toh(name_length), (size_t)(end - at - ZIP_NAME_AT)));
        note_member(check, name, le32toh(size));
    }
}

static bool has_same_bytes(struct check *check, const struct document *document, int dir,
                           const char *path)
{
    AUTO_FD int one = upload_copy_open_file(check->guest, check->guest->workdir, document->path);
    AUTO_FD int other = upload_copy_open_file(check->guest, dir, path);

    return upload_copy_same_bytes(one, other, &check->compared_bytes);
}

enum role {
    ROLE_DELIVERED,
    ROLE_UPLOADED,
    ROLE_OTHER /* only its zips count */
};

/* A workbook that is saved twice has other bytes each time. An edited upload is not its own copy.
 */
static bool is_copy(struct check *check, const struct document *document, enum role role, int dir,
                    const struct listing_item *item)
{
    if (document->entry.inode == item->entry.inode)
        return role == ROLE_DELIVERED;
    if (role == ROLE_DELIVERED && item->entry.modified_ns >= check->since_ns &&
        text_equal(text_last_part(document->path), text_last_part(item->name)))
        return true;
    return document->entry.size == item->entry.size && clock_mono_ms() < check->deadline &&
           has_same_bytes(check, document, dir, item->name);
}

static void compare_listed(struct check *check, int dir, const struct buf *entries, enum role role)
{
    for (struct listing_item item = {0};
         clock_mono_ms() < check->deadline && listing_next(entries, &item);) {
        for (struct document *at = check->documents; role != ROLE_OTHER && at < check->end; at++)
            at->is_known = at->is_known || is_copy(check, at, role, dir, &item);
        /* A workbook that a run did not write is seldom unpacked, and there may be many. */
        if (is_zip(item.name) &&
            (role == ROLE_UPLOADED || item.entry.changed_ns >= check->since_ns ||
             strcasecmp(ending_of(item.name), ".zip") == 0))
            search_zip(check, dir, &item);
    }
}

static void compare_folder(struct check *check, const char *folder, enum role role)
{
    AUTO_FD int dir = files_resolve(check->guest, check->guest->workdir, folder, O_DIRECTORY);
    AUTO_BUF struct buf entries = BUF_INIT(LISTING_MAX);

    if (dir >= 0)
        listing_make(check->guest, dir,
                     role == ROLE_DELIVERED ? WIRE_LIST_OUTPUTS : WIRE_LIST_FOLDER, MOST_COMPARED,
                     &entries);
    compare_listed(check, dir, &entries, role);
}

void undelivered_find(const struct guest *guest, struct undelivered_known *known, int64_t since_ns,
                      uint32_t most, struct buf *entries)
{
    AUTO_BUF struct buf found = BUF_INIT(entries->limit);
    AUTO_FREE struct document *documents = NULL;
    struct check check = {.guest = guest, .since_ns = since_ns};

    documents_find(guest, &known->disk, since_ns, most, &found);
    if (!found.length)
        return;
    check.end = check.documents = documents = mem_zero(most, sizeof(*documents));
    for (struct listing_item item = {0}; listing_next(&found, &item);)
        if (!undelivered_was_noted(known, &item.entry))
            *check.end++ = (struct document){item.entry, mem_strdup(item.name), false};
    if (check.end == documents)
        return;

    check.deadline = clock_mono_ms() + DOCUMENTS_MOST_MS;
    compare_folder(&check, WIRE_OUTPUTS, ROLE_DELIVERED);
    compare_folder(&check, FOLDER_ALIAS_DATA_PLACE, ROLE_DELIVERED);
    compare_folder(&check, WIRE_UPLOADS, ROLE_UPLOADED);
    compare_folder(&check, "", ROLE_OTHER);
    compare_listed(&check, guest->workdir, &found, ROLE_OTHER);
    for (struct document *at = documents; at < check.end; at++) {
        if (at->is_known)
            note(known, at->entry);
        else
            listing_add(entries, "", at->path, at->entry);
        free(at->path);
    }
}
