#include "tool/image_header.h"

#include <string.h>

#include "alcove/base/scope.h"

#define EXIF_ORIENTATION 0x0112
#define WEBP_ANIMATED 0x02
#define WEBP_HAS_EXIF 0x08

struct span {
    const char *bytes;
    size_t length;
    bool is_big_endian;
};

/* What lies past the end reads as zeros. */
static uint32_t number(struct span span, size_t at, size_t size)
{
    uint32_t value = 0;

    for (size_t i = 0; i < size && at + size <= span.length; i++)
        value = value << 8 | (uint8_t)span.bytes[at + (span.is_big_endian ? i : size - 1 - i)];
    return value;
}

static bool has(struct span span, size_t at, const char *text)
{
    return at + strlen(text) <= span.length && memcmp(span.bytes + at, text, strlen(text)) == 0;
}

static bool is_upright(struct span file, size_t start, size_t end)
{
    struct span exif;
    size_t table;

    if (start >= end || end > file.length)
        return true;
    exif = (struct span){file.bytes + start, end - start, has(file, start, "MM")};
    table = number(exif, 4, 4);
    for (size_t at = table + 2, left = number(exif, table, 2); left && at < exif.length;
         at += 12, left--)
        if (number(exif, at, 2) == EXIF_ORIENTATION)
            return number(exif, at + 8, 2) <= 1;
    return true;
}

static bool read_png(struct span file, struct image_header *header)
{
    header->width = number(file, 16, 4);
    header->height = number(file, 20, 4);
    for (size_t at = 8, next; at + 12 <= file.length; at = next) {
        next = at + 12 + number(file, at, 4);
        if (has(file, at + 4, "IEND"))
            return true;
        if (has(file, at + 4, "acTL") ||
            (has(file, at + 4, "eXIf") && !is_upright(file, at + 8, next)))
            header->is_plain = false;
    }
    return false;
}

static bool read_jpeg(struct span file, struct image_header *header)
{
    for (size_t at = 2, next; has(file, at, "\xff"); at = next) {
        uint32_t marker = number(file, at + 1, 1);

        next = marker == 0xff ? at + 1 : at + 2 + number(file, at + 2, 2);
        if (marker == 0xda) /* the pixels, after which the end is marked */
            return memmem(file.bytes + at, file.length - at, "\xff\xd9", 2) != NULL;
        if (marker == 0xe1 && has(file, at + 4, "Exif") && !is_upright(file, at + 10, next))
            header->is_plain = false;
        if (marker >= 0xc0 && marker <= 0xc2) { /* the kinds of frame that every decoder knows */
            header->height = number(file, at + 5, 2);
            header->width = number(file, at + 7, 2);
            header->is_plain &= number(file, at + 9, 1) <= 3; /* not CMYK */
        }
    }
    return false;
}

static size_t gif_palette_size(uint32_t flags)
{
    return flags & 0x80 ? (size_t)6 << (flags & 7) : 0;
}

static bool read_gif(struct span file, struct image_header *header)
{
    size_t at = 13 + gif_palette_size(number(file, 10, 1)), frames = 0;

    header->width = number(file, 6, 2);
    header->height = number(file, 8, 2);
    for (bool is_frame; (is_frame = has(file, at, ",")) || has(file, at, "!"); at++) {
        frames += is_frame;
        at += is_frame ? 11 + gif_palette_size(number(file, at + 9, 1)) : 2;
        for (size_t size; (size = number(file, at, 1));)
            at += 1 + size;
    }
    header->is_plain = frames == 1;
    return has(file, at, ";");
}

static bool read_webp(struct span file, struct image_header *header)
{
    if (has(file, 12, "VP8X")) {
        header->width = number(file, 24, 3) + 1;
        header->height = number(file, 27, 3) + 1;
        header->is_plain = !(number(file, 20, 1) & (WEBP_ANIMATED | WEBP_HAS_EXIF));
    } else if (has(file, 12, "VP8L")) {
        header->width = (number(file, 21, 4) & 0x3fff) + 1;
        header->height = (number(file, 21, 4) >> 14 & 0x3fff) + 1;
    } else {
        header->width = number(file, 26, 2) & 0x3fff;
        header->height = number(file, 28, 2) & 0x3fff;
    }
    return (size_t)number(file, 4, 4) + 8 <= file.length;
}

bool image_header_read(const char *bytes, size_t length, struct image_header *header)
{
    static const struct {
        const char *media_type, *signature;
        size_t at;
        bool (*read)(struct span, struct image_header *);
        bool is_big_endian;
    } kinds[] = {{"image/png", "\x89PNG\r\n", 0, read_png, true},
                 {"image/jpeg", "\xff\xd8\xff", 0, read_jpeg, true},
                 {"image/gif", "GIF8", 0, read_gif, false},
                 {"image/webp", "WEBPVP8", 8, read_webp, false}};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct span file = {bytes, length, kinds[i].is_big_endian};

        *header = (struct image_header){kinds[i].media_type, .is_plain = true};
        if (has(file, kinds[i].at, kinds[i].signature))
            return kinds[i].read(file, header) && header->width && header->height;
    }
    return false;
}
