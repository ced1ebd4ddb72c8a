/* The web pages. They are built from src/ui/, and hold no data: that comes from the API. */
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/embed.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "api/native/native.h"

EMBED(pages_index, "src/ui/index.html");
EMBED(pages_screen, "src/ui/screen.html");
EMBED(pages_icon, "src/ui/icon.svg");
EMBED(pages_app_js, BUILD_DIR "/ui/app.js");
EMBED(pages_app_css, BUILD_DIR "/ui/app.css");
EMBED(pages_screen_js, BUILD_DIR "/ui/screen.js");
EMBED(pages_screen_css, BUILD_DIR "/ui/screen.css");
EMBED(pages_vnc_js, BUILD_DIR "/ui/vnc.js");
EMBED(pages_licences, BUILD_DIR "/ui/licences.txt");

#define HTML "text/html; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"
#define POLICY_LIMIT (1 << 20)

#define BASE_POLICY "default-src 'none'; base-uri 'none'; form-action 'none'; script-src 'self'"
#define APP_POLICY                                                                    \
    BASE_POLICY "; style-src 'self'; img-src 'self' blob: data:; connect-src 'self';" \
                " require-trusted-types-for 'script'; trusted-types 'none'"
/* xterm.js writes inline styles, so it gets a frame of its own, which can load nothing else. */
#define SCREEN_POLICY BASE_POLICY "; style-src 'self' 'unsafe-inline'"

struct file {
    const char *name, *media_type, *bytes, *end;
    const char *policy; /* of a document */
    bool embeddable;    /* in http.origins: it never acts with the cookie */
};

#define FILE_OF(name, media_type, bytes) (name), (media_type), (bytes), bytes##_end

static const struct file files[] = {
    {FILE_OF("", HTML, pages_index), APP_POLICY, false},
    {FILE_OF("panel", HTML, pages_index), APP_POLICY, true},
    {FILE_OF("screen", HTML, pages_screen), SCREEN_POLICY, true},
    {FILE_OF("app.js", SCRIPT, pages_app_js), NULL, false},
    {FILE_OF("app.css", STYLE, pages_app_css), NULL, false},
    {FILE_OF("screen.js", SCRIPT, pages_screen_js), NULL, false},
    {FILE_OF("screen.css", STYLE, pages_screen_css), NULL, false},
    {FILE_OF("vnc.js", SCRIPT, pages_vnc_js), NULL, false},
    {FILE_OF("icon.svg", "image/svg+xml", pages_icon), NULL, false},
    {FILE_OF("licences.txt", "text/plain; charset=utf-8", pages_licences), NULL, false},
};

static void add_policy(struct request *request, const struct file *file)
{
    const json_t *options = request->service->options;
    const char *previews = doc_text(options, "previews.domain");
    AUTO_BUF struct buf policy = BUF_INIT(POLICY_LIMIT);

    buf_printf(&policy, "%s; frame-src 'self'", file->policy);
    if (previews)
        buf_printf(&policy, " *.%s:*", previews);
    buf_printf(&policy, "; frame-ancestors %s", file->embeddable ? "'self'" : "'none'");
    if (file->embeddable)
        DOC_EACH (origin, doc_get(options, "http.origins"))
            buf_printf(&policy, " %s", json_string_value(origin));
    reply_header(request, "Content-Security-Policy", buf_text(&policy));
    reply_header(request, "Referrer-Policy", "no-referrer");
    reply_header(request, "Cross-Origin-Opener-Policy", "same-origin");
}

/* Lets the browser keep the file, and says whether it has this version. */
static bool is_cached(struct request *request, const struct file *file)
{
    const char *known = request_header(request, "If-None-Match");

    AUTO_FREE char *tag = NULL;
    char hex[ID_SIZE];

    sha256_hex(file->bytes, (size_t)(file->end - file->bytes), hex, sizeof(hex));
    tag = mem_printf("\"%s\"", hex);
    reply_header(request, "ETag", tag);
    reply_header(request, "Cache-Control", "no-cache");
    return known && strstr(known, tag);
}

static int get_file(struct request *request, struct error *err)
{
    for (const struct file *file = files; file < files + COUNT_OF(files); file++) {
        if (!text_equal(file->name, request_param(request, "file")))
            continue;
        if (file->policy)
            add_policy(request, file);
        else if (is_cached(request, file))
            return reply_status(request, 304);
        return reply_bytes(request, file->media_type, file->bytes,
                           (size_t)(file->end - file->bytes), NULL);
    }
    return error_set(err, ERROR_NOT_FOUND, "route_not_found", "the pages begin at /ui/");
}

static int go_to_pages(struct request *request, struct error *err)
{
    (void)err;
    reply_header(request, "Location", "/ui/");
    return reply_status(request, 302);
}

const struct route pages_routes[] = {
    {"GET", "/ui/{file...}", "getPage", "The web pages", .open = true, .statuses = {200, 304},
     .media =
         FIELD_CHOICES("text/html", "text/javascript", "text/css", "image/svg+xml", "text/plain"),
     .handler = get_file},
    {"GET", "/", "getRoot", "Go to the web pages", .open = true, .statuses = {302},
     .handler = go_to_pages},
    {0},
};
