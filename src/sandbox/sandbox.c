/* What all drivers share. */
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/sandbox/context.h"

struct sandbox sandbox_make(const struct driver_ops *ops, bool is_distant)
{
    return (struct sandbox){
        .ops = ops,
        .refs = 1,
        .is_distant = is_distant,
        .contexts_lock = LOCK_INIT(LOCK_CONTEXTS),
        .mask_lock = LOCK_INIT(LOCK_MASK),
        .outputs = {.lock = LOCK_INIT(LOCK_OUTPUTS), .listed = PTHREAD_COND_INITIALIZER}};
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
    atomic_fetch_add(&sandbox->refs, 1);
    return sandbox;
}

void sandbox_unref(struct sandbox *sandbox)
{
    if (!sandbox || atomic_fetch_sub(&sandbox->refs, 1) > 1)
        return;
    context_end_all(sandbox);
    json_decref(sandbox->injected);
    json_decref(sandbox->previews_told);
    json_decref(sandbox->resources);
    mask_unref(sandbox->mask);
    sandbox_listing_release(&sandbox->outputs.seen);
    json_decref(sandbox->outputs.told);
    sandbox->ops->free(sandbox);
}

void sandbox_discard(struct sandbox *sandbox, bool keep_disk)
{
    struct error err;

    if (sandbox->ops->close(sandbox, keep_disk, &err) < 0)
        log_warn("end a sandbox: %s", err.detail);
    sandbox_unref(sandbox);
}

struct mask *sandbox_mask(struct sandbox *sandbox)
{
    LOCK(&sandbox->mask_lock);

    return mask_ref(sandbox->mask);
}

void sandbox_set_mask(struct sandbox *sandbox, struct mask *mask)
{
    LOCK(&sandbox->mask_lock);
    AUTO(mask_unref) struct mask *old = sandbox->mask;

    sandbox->mask = mask_ref(mask);
}

void sandbox_process_close(struct sandbox_process *process)
{
    scope_close(&process->input);
    scope_close(&process->output[0]);
    scope_close(&process->output[1]);
    scope_close(&process->ended);
}

void sandbox_file_close(struct sandbox_file *file)
{
    if (file)
        file->sandbox->ops->file_close(file);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct sandbox_entry *)a)->name, ((const struct sandbox_entry *)b)->name);
}

void sandbox_listing_sort(struct sandbox_listing *listing)
{
    if (listing->count)
        qsort(listing->entries, listing->count, sizeof(*listing->entries), compare_names);
}

const struct sandbox_entry *sandbox_listing_find(const struct sandbox_listing *listing,
                                                 const char *name)
{
    struct sandbox_entry key = {.name = (char *)name};

    if (!listing->count)
        return NULL;
    return bsearch(&key, listing->entries, listing->count, sizeof(key), compare_names);
}

bool sandbox_entry_equal(const struct sandbox_entry *one, const struct sandbox_entry *other)
{
    return one->inode == other->inode && one->size == other->size && one->mode == other->mode &&
           one->modified_ns == other->modified_ns && one->changed_ns == other->changed_ns;
}

bool sandbox_listing_has(const struct sandbox_listing *listing, const struct sandbox_entry *entry)
{
    const struct sandbox_entry *found = sandbox_listing_find(listing, entry->name);

    return found && sandbox_entry_equal(found, entry);
}

struct sandbox_listing sandbox_listing_copy(const struct sandbox_listing *listing)
{
    struct sandbox_listing copy = *listing;

    copy.entries = mem_zero(listing->count, sizeof(*copy.entries));
    for (size_t i = 0; i < listing->count; i++) {
        copy.entries[i] = listing->entries[i];
        copy.entries[i].name = mem_strdup(listing->entries[i].name);
    }
    return copy;
}

void sandbox_listing_release(struct sandbox_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
    *listing = (struct sandbox_listing){0};
}

int sandbox_gone(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, SANDBOX_GONE,
                     "the sandbox stopped meanwhile; its files are kept, so try again");
}
