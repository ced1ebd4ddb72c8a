#include "alcove/http/handler/upload.h"

#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "http/handler/exchange.h"

#define CHUNK_BYTES (64U << 10)
#define FORM_TYPE "multipart/form-data"
#define MOST_PACKAGING_MB 16
#define GZIP_WINDOW (MAX_WBITS + 16)

struct upload {
    struct upload_target target;
    struct MHD_PostProcessor *form;
    uint64_t packaging; /* the bytes of the form that are not its files' */
    bool zipped, zip_ended;
    z_stream zip;

    bool opened;
    char *name;       /* of the form's file that is open */
    uint64_t written; /* to that */
    bool failed;      /* in the form's callback, with `error` */
    struct error error;
};

static int open_file(struct upload *upload, const char *name, struct error *err)
{
    free(upload->name);
    upload->name = mem_strdup(name);
    upload->opened = true;
    upload->written = 0;
    return upload->target.open(upload->target.context, name, err);
}

/* A part may be announced with no bytes, and then begin again at 0. */
static enum MHD_Result take_part(void *context, enum MHD_ValueKind kind, const char *key,
                                 const char *name, const char *type, const char *coding,
                                 const char *bytes, uint64_t offset, size_t length)
{
    struct upload *upload = context;
    bool is_new =
        offset == 0 && (!upload->opened || upload->written || !text_equal(name, upload->name));

    (void)kind, (void)type, (void)coding;
    if (!text_equal(key, "file"))
        return MHD_YES;
    upload->failed =
        upload->failed || (is_new && open_file(upload, name, &upload->error) < 0) ||
        upload->target.write(upload->target.context, bytes, length, &upload->error) < 0;
    upload->written += length;
    upload->packaging -= length;
    return upload->failed ? MHD_NO : MHD_YES;
}

static int refuse_form(const struct upload *upload, struct error *err)
{
    if (!upload->failed)
        return error_field(err, "file", "the form is malformed, cut short, or has no part `file`");
    *err = upload->error;
    return -1;
}

static int take_plain(struct upload *upload, const void *bytes, size_t length, struct error *err)
{
    if (!upload->form)
        return upload->target.write(upload->target.context, bytes, length, err);
    upload->packaging += length;
    if (MHD_post_process(upload->form, bytes, length) != MHD_YES || upload->failed)
        return refuse_form(upload, err);
    if (upload->packaging > (uint64_t)MOST_PACKAGING_MB << 20)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "a form may have at most %d MB beside its parts named `file`",
                         MOST_PACKAGING_MB);
    return 0;
}

static int take_zipped(struct upload *upload, const void *bytes, size_t length, struct error *err)
{
    z_stream *zip = &upload->zip;
    unsigned char plain[CHUNK_BYTES];

    zip->next_in = bytes;
    zip->avail_in = (unsigned)length;
    do {
        int status;

        if (upload->zip_ended)
            inflateReset(zip); /* another member follows */
        zip->next_out = plain;
        zip->avail_out = sizeof(plain);
        status = inflate(zip, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_field(err, "Content-Encoding", "the body is not valid gzip");
        upload->zip_ended = status == Z_STREAM_END;
        if (take_plain(upload, plain, sizeof(plain) - zip->avail_out, err) < 0)
            return -1;
    } while (zip->avail_in || (!zip->avail_out && !upload->zip_ended));
    return 0;
}

static int receive(void *context, const void *bytes, size_t length, struct error *err)
{
    struct upload *upload = context;

    return (upload->zipped ? take_zipped : take_plain)(upload, bytes, length, err);
}

static void release(void *context)
{
    struct upload *upload = context;

    upload->failed = true;
    if (upload->form)
        MHD_destroy_post_processor(upload->form);
    if (upload->zipped)
        inflateEnd(&upload->zip);
    upload->target.release(upload->target.context);
    free(upload->name);
    free(upload);
}

int upload_begin(struct request *request, struct upload_target target, struct error *err)
{
    const char *coding = request_header(request, "Content-Encoding");
    const char *type = request_header(request, "Content-Type");
    struct upload *upload = NEW(struct upload);

    upload->target = target;
    request_receive(request, (struct request_sink){upload, receive, release});
    if (coding && strcasecmp(coding, "identity") != 0) {
        if (strcasecmp(coding, "gzip") != 0)
            return error_field(err, "Content-Encoding", "send the body in gzip, or as it is");
        if (inflateInit2(&upload->zip, GZIP_WINDOW) != Z_OK)
            return error_internal(err, "zlib could not start");
        upload->zipped = true;
    }
    if (!type || strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
        return open_file(upload, NULL, err);
    upload->form =
        MHD_create_post_processor(request->exchange->connection, CHUNK_BYTES, take_part, upload);
    return upload->form ? 0 : error_field(err, "Content-Type", "a form needs a boundary");
}

void *upload_finish(struct request *request, struct error *err)
{
    struct upload *upload = request_received(request);

    if (upload->zipped && !upload->zip_ended)
        return error_null(error_field(err, "Content-Encoding", "the gzip data is cut short"));
    if (upload->form &&
        (MHD_destroy_post_processor(TAKE(upload->form)) != MHD_YES || !upload->opened))
        return error_null(refuse_form(upload, err));
    return upload->target.context;
}
