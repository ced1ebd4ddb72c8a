/* Listing a folder or a tree, level by level, so that a limit leaves out the deepest entries. */
#pragma once

#include "guest/guest.h"

#define LISTING_MAX (32U << 20)

struct listing_item {
    struct wire_entry entry;
    char name[WIRE_PATH_SIZE + WIRE_NAME_SIZE];
    size_t end; /* in the listing */
};

/* Appends what WIRE_FILE_LIST gives of at most `most` entries. False if any were left out. */
bool listing_make(const struct guest *guest, int dir, enum wire_listing_kind kind, uint32_t most,
                  struct buf *entries);
/* Its name is the two together. False if there is no room for it. */
bool listing_add(struct buf *entries, const char *folder, const char *name,
                 struct wire_entry entry);
/* `item` starts as zeros. False at the end. */
bool listing_next(const struct buf *entries, struct listing_item *item);
int listing_reply(int channel, const struct buf *entries, bool is_whole, struct error *err);
