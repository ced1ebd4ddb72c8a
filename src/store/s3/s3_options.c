/* No message here quotes a value, since a secret may have been put on the wrong line. */
#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/store/s3/s3.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define PLAIN LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-"

DEFINE_AUTO(CURLU *, curl_url_cleanup);

static bool has_only(const char *text, const char *allowed)
{
    return !text[strspn(text, allowed)];
}

static int check_url(json_t **value, struct error *err)
{
    AUTO_FREE char *url = mem_strndup(json_string_value(*value), json_string_length(*value));
    AUTO(curl_url_cleanup) CURLU *parsed = curl_url();
    const char *usual_port;
    size_t length = 0;

    for (; url[length]; length++)
        url[length] = (char)tolower((unsigned char)url[length]);
    while (length && url[length - 1] == '/')
        url[--length] = '\0';
    usual_port = text_starts(url, "https://") ? ":443" : text_starts(url, "http://") ? ":80" : NULL;
    if (!usual_port || !has_only(strchr(url, '/') + 2, PLAIN ":[]") ||
        curl_url_set(parsed, CURLUPART_URL, url, 0) != CURLUE_OK)
        return error_field(err, "",
                           "must have the form https://HOST or http://HOST:PORT, with no bucket, "
                           "path or password");
    json_decref(*value);
    *value = json_stringn(url, length - (text_ends(url, usual_port) ? strlen(usual_port) : 0));
    return 0;
}

static int check_bucket(json_t **value, struct error *err)
{
    const char *name = json_string_value(*value);

    if (!has_only(name, PLAIN) || !isalnum((unsigned char)*name))
        return error_field(err, "", "must be a bucket's name: letters, digits, \".\" and \"-\"");
    return 0;
}

static int check_region(json_t **value, struct error *err)
{
    if (!has_only(json_string_value(*value), PLAIN))
        return error_field(err, "", "must be a region's name, such as eu-central-1");
    return 0;
}

static int check_access_key(json_t **value, struct error *err)
{
    if (!has_only(json_string_value(*value), PLAIN "+=@:$"))
        return error_field(err, "", "must be a key's id, with no space, comma or \"/\"");
    return 0;
}

const struct field s3_fields[] = {
    FIELD("url", STRING, "The S3-compatible store, without the bucket.", .label = "Address",
          .example = "https://s3.eu-central-1.amazonaws.com", .max = 300, .check = check_url),
    FIELD("bucket", STRING, "A bucket that exists.", .label = "Bucket", .example = "example-alcove",
          .min = 3, .max = 63, .check = check_bucket),
    FIELD("region", STRING, "The region that requests are signed for.", .label = "Region", .min = 1,
          .max = 63, .fallback = "\"us-east-1\"", .check = check_region),
    FIELD("addressing", ENUM,
          "`path`, or `virtual_host` to put the bucket's name before the host's.",
          .label = "Addressing", .choices = FIELD_CHOICES("path", "virtual_host"),
          .fallback = "\"path\""),
    FIELD("access_key", STRING, "The id of the key.", .label = "Access key",
          .example = "AKIAEXAMPLE", .min = 1, .max = 256, .check = check_access_key),
    FIELD("secret_key", STRING, "The key.", .label = "Secret key", .example = "\"the key\"",
          .min = 1, .max = 256, .flags = FIELD_WRITE_ONLY | FIELD_PRINTABLE),
    FIELD("timeout_s", NUMBER,
          "How long the store may stay silent. A request is given up the second time.",
          .label = "Give up after", .min = 1, .max = 600, .fallback = "10"),
    FIELD_END,
};

static bool is_numeric(const char *url)
{
    const char *authority = strchr(url, '/') + 2;
    AUTO_FREE char *host = mem_strndup(authority, strcspn(authority, ":"));

    return *host == '[' || inet_aton(host, &(struct in_addr){0});
}

int s3_check_options(const json_t *options, const char *section, struct error *err)
{
    static const char *const needed[] = {"url", "bucket", "access_key", "secret_key"};
    const char *given = NULL, *missing = NULL;

    for (size_t i = COUNT_OF(needed); i--;)
        *(doc_text(options, needed[i]) ? &given : &missing) = needed[i];
    if (given && missing)
        return error_field(err, section, "%s.%s is needed, since %s.%s is set", section, missing,
                           section, given);
    if (given && text_equal(doc_text(options, "addressing"), "virtual_host") &&
        (is_numeric(doc_text(options, "url")) ||
         !has_only(doc_text(options, "bucket"), LOWER ".-")))
        return error_field(err, section,
                           "%s.addressing must be path, unless the URL has a host's name and the "
                           "bucket's can be put before it",
                           section);
    return 0;
}

char *s3_address_of(const json_t *options)
{
    const char *url = doc_text(options, "url");

    return url ? mem_printf("%s/%s", url, doc_text(options, "bucket")) : NULL;
}
