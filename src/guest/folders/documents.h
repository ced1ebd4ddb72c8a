/* Finding the documents, pictures, media and archives that a run has left in the workdir. */
#pragma once

#include "guest/guest.h"

#define DOCUMENTS_MOST_MS 500

/*
 * Appends, as a listing, at most `most` that were written since that time, the shallowest first. It
 * reads a folder that has changed whole, and of the others together only a little.
 */
void documents_find(const struct guest *guest, int64_t since_ns, uint32_t most,
                    struct buf *entries);
