/* An http or https URL, as libcurl reads it, with its host parsed as the policy parses hosts. */
#pragma once

#include <curl/curl.h>

#include "alcove/base/scope.h"
#include "alcove/net/host.h"

#define URL_MAX_LENGTH 16384

struct url {
    CURLU *handle; /* its host is `host` again, so that what was checked is what is used */
    struct host host;
    uint16_t port;
    bool encrypted;
};

/* `url` starts as zeros, and needs releasing even after a failure. */
bool url_parse(const char *text, struct url *url);
/* Makes `handle`, and nothing else, that of a link, which may be relative to it. */
bool url_resolve(struct url *url, const char *link);
/* NULL where the URL lacks the part. The caller frees it. */
char *url_part(const struct url *url, CURLUPart part, unsigned flags);
void url_release(struct url *url);
DEFINE_AUTO(struct url *, url_release);
