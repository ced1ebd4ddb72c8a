#include "alcove/tool/image.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "tool/image_header.h"
#include "tool/result_text.h"

/* What the APIs still take in a request with few images. */
#define UNSCALED_MAX_PIXELS 8000U

struct image_scaler image_scaler_for(const struct toolbox *toolbox)
{
    return (struct image_scaler){.service = toolbox->service,
                                 .workspace = toolbox->caller->workspace,
                                 .config = toolbox->config ? toolbox->config : toolbox->chosen};
}

static ssize_t read_bytes(void *context, void *bytes, size_t size, struct error *err)
{
    struct image_bytes *rest = context;
    size_t length = MIN(size, rest->length);

    (void)err;
    memcpy(bytes, rest->at, length);
    *rest = (struct image_bytes){rest->at + length, rest->length - length};
    return (ssize_t)length;
}

struct secret_search_file image_file_of(struct image_bytes *rest)
{
    return (struct secret_search_file){rest, read_bytes, rest->length};
}

static int keep_piece(void *data, const void *bytes, size_t length, struct error *err)
{
    return buf_append(data, bytes, length) < 0 ? error_internal(err, "an image has grown") : 0;
}

static bool fits(const struct buf *bytes, unsigned most_pixels, struct image_header *header)
{
    return image_header_read(buf_text(bytes), bytes->length, header) &&
           MAX(header->width, header->height) <= most_pixels;
}

static void add(const struct buf *bytes, const struct image_header *header,
                struct tool_result *result)
{
    AUTO_FREE char *encoded = base64_encode(bytes->data, bytes->length);

    json_array_append_new(
        result->images, json_pack("{s:s, s:s}", "media_type", header->media_type, "data", encoded));
}

static void begin_line(const struct image_source *source, struct buf *text)
{
    buf_puts(text, "[You see ");
    result_text_of_name("", source->name, text);
}

static void tell(const struct image_source *source, const struct image_scaler_result *scaled,
                 const struct image_header *header, struct buf *text)
{
    bool is_smaller = MAX(header->width, header->height) < MAX(scaled->width, scaled->height);

    begin_line(source, text);
    if (scaled->pages > 1)
        buf_printf(text, ", page %" PRId64 " of %" PRId64 ",", source->page, scaled->pages);
    if (is_smaller)
        buf_printf(text, " scaled from %" PRId64 " x %" PRId64 " to", scaled->width,
                   scaled->height);
    else
        buf_puts(text, scaled->is_drawn ? " drawn at" : " converted, at");
    buf_printf(text, " %u x %u pixels%s. The file is unchanged%s.]\n", header->width,
               header->height, scaled->is_turned ? ", and turned upright by its EXIF" : "",
               is_smaller ? "; for detail, crop it with code" : "");
}

static int add_scaled(struct image_scaler *scaler, const struct image_source *source,
                      struct secret_search_file file, struct tool_result *result, struct error *err)
{
    struct image_scaler_request request = {file, source->mask, source->page, IMAGE_MAX_PIXELS};
    struct image_scaler_result scaled = {.bytes = BUF_INIT(source->most_bytes)};
    int status = image_scaler_scale(scaler, &request, &scaled, err);
    AUTO_BUF struct buf bytes = scaled.bytes;
    struct image_header header;

    if (status < 0)
        return -1;
    if (!fits(&bytes, IMAGE_MAX_PIXELS, &header))
        return error_set(err, ERROR_CONFLICT, IMAGE_SCALER_UNABLE, "its decoder went wrong");
    add(&bytes, &header, result);
    tell(source, &scaled, &header, &result->text);
    return 0;
}

int image_attach(struct image_scaler *scaler, const struct image_source *source,
                 struct tool_result *result, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(source->most_bytes);
    struct image_header header;
    struct image_bytes rest;

    if (source->file.size > bytes.limit || source->page > 1)
        return add_scaled(scaler, source, source->file, result, err);
    if (secret_search_copy(source->file, source->mask, keep_piece, &bytes, err) < 0)
        return -1;
    if (!fits(&bytes, IMAGE_MAX_PIXELS, &header) || !header.is_plain) {
        rest = (struct image_bytes){buf_text(&bytes), bytes.length};
        if (add_scaled(scaler, source, image_file_of(&rest), result, err) == 0)
            return 0;
        if ((!text_equal(err->code, IMAGE_SCALER_UNABLE) && err->kind != ERROR_UNAVAILABLE) ||
            !fits(&bytes, UNSCALED_MAX_PIXELS, &header))
            return -1;
        begin_line(source, &result->text);
        buf_printf(&result->text, " as it was saved, since %s.]\n", err->detail);
    }
    add(&bytes, &header, result);
    return 1;
}
