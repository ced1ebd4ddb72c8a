#include "alcove/net/url.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

char *url_part(const struct url *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    char *copy;

    curl_url_get(url->handle, part, &text, flags);
    copy = mem_strdup(text);
    curl_free(text);
    return copy;
}

static bool read_parts(struct url *url)
{
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, CURLU_URLDECODE);
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    char label[HOST_LABEL_SIZE];

    url->encrypted = text_equal(scheme, "https");
    if (!host || !port || !(url->encrypted || text_equal(scheme, "http")))
        return false;
    if (host[0] == '[' ? !host_parse_authority(host, strlen(host), &url->host, &url->port)
                       : !host_parse_typed(host, &url->host))
        return false;
    return host_parse_port(port, strlen(port), &url->port) &&
           curl_url_set(url->handle, CURLUPART_HOST, host_label(&url->host, 0, label), 0) ==
               CURLUE_OK;
}

/* libcurl is given only a valid URL, so what people and servers leave raw is encoded first. */
bool url_resolve(struct url *url, const char *link)
{
    AUTO_BUF struct buf encoded = BUF_INIT(3 * (size_t)URL_MAX_LENGTH);

    if (strlen(link) > URL_MAX_LENGTH)
        return false;
    for (const unsigned char *at = (const unsigned char *)link; *at; at++)
        buf_printf(&encoded, *at == ' ' || *at >= 0x80 ? "%%%02X" : "%c", *at);
    /* Or libcurl appends a relative link to it. */
    curl_url_set(url->handle, CURLUPART_FRAGMENT, NULL, 0);
    return curl_url_set(url->handle, CURLUPART_URL, buf_text(&encoded), 0) == CURLUE_OK;
}

bool url_parse(const char *text, struct url *url)
{
    url->handle = curl_url();
    return url_resolve(url, text) && read_parts(url);
}

void url_release(struct url *url)
{
    curl_url_cleanup(TAKE(url->handle));
}
