/*
 * Images for a model, within what the model APIs take. The strictest allows 5 MB of base64 for one,
 * and 2,000 pixels on a side once a request has more than 20. Another allows 20 MB for a request.
 */
#pragma once

#include "alcove/service/files/image_scaler.h"
#include "alcove/tool/tool.h"

#define IMAGE_MAX_BYTES 3750000U
#define IMAGE_MAX_PIXELS 2000U
#define IMAGE_MAX_BYTES_TOGETHER 12000000U /* in one result */

struct image_source {
    const char *name; /* for the text */
    struct secret_search_file file;
    const struct mask *mask; /* an image can't be masked, so one that holds a value is refused */
    int64_t page;
    size_t most_bytes;
};

struct image_scaler image_scaler_for(const struct toolbox *toolbox);
/* For bytes in memory. `rest` shrinks as they are read. */
struct image_bytes {
    const char *at;
    size_t length;
};
struct secret_search_file image_file_of(struct image_bytes *rest);

/* Gives 1 if it added the file as it is, and 0 if it added a copy and a line about that. */
int image_attach(struct image_scaler *scaler, const struct image_source *source,
                 struct tool_result *result, struct error *err);
