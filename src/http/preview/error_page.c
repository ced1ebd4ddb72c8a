#include "http/preview/error_page.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "http/preview/proxy.h"

#define POLICY "sandbox; default-src 'none'; style-src 'unsafe-inline'"
#define PAGE                                                                                  \
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"                         \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"              \
    "<meta name=\"robots\" content=\"noindex\">\n<title>%s</title>\n<style>\n"                \
    "html { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }\n"               \
    "main { max-width: 30rem; margin: 20vh auto 0; padding: 0 1.5rem }\n"                     \
    "h1 { font-size: 1.4rem; line-height: 1.25 }\n</style>\n<main>\n<h1>%s</h1>\n<p>%s</p>\n" \
    "<p>%s</p>\n</main>\n</html>\n"

/* By the error's code. The last is for all others. */
static const struct page_text {
    const char *code, *title, *cause, *remedy;
} texts[] = {
    {"port_closed", "This preview is not running",
     "The program behind this address has stopped, or has not finished starting.",
     "Ask in the conversation to start it again, and then reload this page."},
    {"preview_not_found", "This preview does not exist",
     "The address is incomplete or has been replaced, or its conversation was deleted.",
     "Ask in the conversation for the current address."},
    {"preview_failed", "This preview did not answer properly",
     "The program behind this address broke off, took too long, or does not serve web pages.",
     "Reload this page. If that does not help, ask in the conversation to check the program."},
    {"protected", "This preview is closed",
     "Its conversation is working with protected documents, which may not leave it.",
     "Reload this page when the conversation is no longer protected."},
    {"code_execution_off", "This preview is switched off",
     "Running code has been switched off for its conversation.",
     "Ask an administrator to switch it on, and then reload this page."},
    {"egress_denied", "This page was blocked",
     "The preview led to an address or a file that its network rules do not allow.",
     "Go back. If you need that page, ask an administrator to allow it."},
    {"too_many_connections", "This preview is busy", "It has too many open connections.",
     "Close other tabs that show it, and then reload this page."},
    {NULL, "This preview can't be opened", "The request was refused, or something went wrong.",
     "Reload this page in a moment. If that does not help, ask an administrator."},
};

bool error_page_is_wanted(const struct request *request)
{
    return proxy_is_preview(request, &(struct preview_name){0}) &&
           request_accepts(request, "text/html");
}

struct MHD_Response *error_page_respond(const struct error *err)
{
    const struct page_text *text = texts;
    AUTO_FREE char *page = NULL;
    struct MHD_Response *response;

    while (text->code && !text_equal(text->code, err->code))
        text++;
    page = mem_printf(PAGE, text->title, text->title, text->cause, text->remedy);
    response = MHD_create_response_from_buffer(strlen(page), page, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return NULL;
    MHD_add_response_header(response, "Content-Type", "text/html; charset=utf-8");
    MHD_add_response_header(response, "Content-Security-Policy", POLICY);
    return response;
}
