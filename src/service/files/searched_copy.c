#include "alcove/service/files/searched_copy.h"

#include <fcntl.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/service/slots/capacity.h"

static int write_piece(void *data, const void *bytes, size_t length, struct error *err)
{
    struct searched_copy *copy = data;

    copy->size += length;
    return fs_write_all(copy->fd, bytes, length, err);
}

static void charge(struct searched_copy *copy, uint64_t bytes)
{
    slot_add_download_bytes(copy->slot, (int64_t)(bytes - copy->charged));
    copy->charged = bytes;
}

int searched_copy_check(const struct lease *lease, struct secret_search_file file,
                        struct searched_copy **copy, struct error *err)
{
    struct service *service = slot_service(lease->slot);
    AUTO(mask_unref) struct mask *mask = sandbox_mask(lease->sandbox);
    AUTO(searched_copy_free) struct searched_copy *made = NULL;
    double most_mb = doc_number(service->options, "limits.link_mb");

    if (!mask_is_given(mask))
        return 0;
    if ((double)file.size > most_mb * (1 << 20))
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the conversation was given secrets, so only its owner may download a "
                         "file of more than %g MB (limits.link_mb)",
                         most_mb);
    made = NEW(struct searched_copy);
    *made = (struct searched_copy){.fd = -1, .slot = slot_ref_again(lease->slot)};
    /* First, so that calls at the same time see each other. Nothing is deleted for a download. */
    charge(made, file.size);
    if (!capacity_has_room(service, slot_workspace(lease->slot), (int64_t)file.size))
        return error_set(err, ERROR_UNAVAILABLE, "no_capacity",
                         "there is no room for the copy in which the file is searched for secrets; "
                         "try again when other downloads have ended");
    made->fd = openat(service->data_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (made->fd < 0)
        return error_errno(err, "make a copy of the file");
    if (secret_search_copy(file, mask, write_piece, made, err) < 0)
        return -1;
    if (lseek(made->fd, 0, SEEK_SET) < 0)
        return error_errno(err, "rewind the copy of the file");
    *copy = TAKE(made);
    return 0;
}

ssize_t searched_copy_read(struct searched_copy *copy, void *bytes, size_t size, struct error *err)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(copy->fd, bytes, size));

    return got < 0 ? error_errno(err, "read the copy of a file") : got;
}

void searched_copy_free(struct searched_copy *copy)
{
    if (!copy)
        return;
    scope_close(&copy->fd);
    charge(copy, 0);
    slot_unref(copy->slot);
    free(copy);
}
