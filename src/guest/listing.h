/* Listing a folder or a tree, level by level, so that a limit leaves out the deepest entries. */
#pragma once

#include "guest/guest.h"

/* Appends what WIRE_FILE_LIST gives of at most `most` entries. False if any were left out. */
bool listing_make(const struct guest *guest, int dir, enum wire_listing_kind kind, uint32_t most,
                  struct buf *entries);
