/* What a PNG, JPEG, GIF or WebP says of itself. It only steps over blocks, and decodes nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct image_header {
    const char *media_type;
    uint32_t width, height;
    bool is_plain; /* one upright picture, in the usual colours */
};

/* False for any other kind, and for one that is cut short. */
bool image_header_read(const char *bytes, size_t length, struct image_header *header);
