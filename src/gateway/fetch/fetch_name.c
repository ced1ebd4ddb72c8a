#include "alcove/gateway/fetch/fetch_name.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"

#define MAX_VALUE 4096
#define MAX_EXTENSION 16

/* Reads a token or a quoted string, and gives what follows it. */
static const char *read_value(const char *text, struct buf *value)
{
    if (*text != '"') {
        buf_append(value, text, strcspn(text, ";"));
        return text;
    }
    for (text++; *text && *text != '"'; text++) {
        if (text[0] == '\\' && text[1] == '"')
            text++;
        buf_append(value, text, 1);
    }
    return text;
}

static char *find_parameter(const char *header, const char *wanted)
{
    while (header && (header = strchr(header, ';'))) {
        AUTO_BUF struct buf value = BUF_INIT(MAX_VALUE);
        const char *name = header + 1 + strspn(header + 1, " \t");
        size_t length = strcspn(name, "=; \t");

        header = name + length + strspn(name + length, " \t");
        if (*header != '=')
            continue;
        header = read_value(header + 1 + strspn(header + 1, " \t"), &value);
        if (length == strlen(wanted) && strncasecmp(name, wanted, length) == 0)
            return buf_take(&value);
    }
    return NULL;
}

/* Old servers send ISO 8859-1. */
static char *to_utf8(const char *text)
{
    struct buf converted = BUF_INIT(2 * strlen(text));

    if (text_valid(text, strlen(text)))
        return mem_strdup(text);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < 0x80)
            buf_append(&converted, at, 1);
        else
            buf_printf(&converted, "%c%c", 0xc0 | *at >> 6, 0x80 | (*at & 0x3f));
    return buf_take(&converted);
}

static bool try_name(const char *candidate, char name[FETCH_NAME_SIZE])
{
    AUTO_FREE char *text = to_utf8(candidate ? candidate : "");
    char *base = text;
    const char *extension;
    size_t length;

    while (strpbrk(base, "/\\"))
        base = strpbrk(base, "/\\") + 1;
    base += strspn(base, " .");
    for (length = strlen(base); length && base[length - 1] == ' '; length--)
        base[length - 1] = '\0';
    if (!length || !text_printable(base, length))
        return false;
    if (text_copy(name, FETCH_NAME_SIZE, base))
        return true;
    extension = strrchr(base, '.');
    if (extension && strlen(extension) <= MAX_EXTENSION) {
        text_copy(name, FETCH_NAME_SIZE - strlen(extension), base);
        text_copy(name + strlen(name), strlen(extension) + 1, extension);
    }
    return true;
}

static bool try_encoded_name(const char *candidate, char name[FETCH_NAME_SIZE])
{
    char *decoded = candidate ? curl_easy_unescape(NULL, candidate, 0, NULL) : NULL;
    bool usable = try_name(decoded, name);

    curl_free(decoded);
    return usable;
}

void fetch_name_choose(const char *disposition, const char *path, char name[FETCH_NAME_SIZE])
{
    AUTO_FREE char *extended = find_parameter(disposition, "filename*"); /* CHARSET'LANGUAGE'NAME */
    AUTO_FREE char *plain = find_parameter(disposition, "filename");
    const char *quote = extended ? strchr(extended, '\'') : NULL;

    quote = quote ? strchr(quote + 1, '\'') : NULL;
    if (!try_encoded_name(quote ? quote + 1 : NULL, name) && !try_name(plain, name) &&
        !try_encoded_name(path, name))
        text_copy(name, FETCH_NAME_SIZE, "download");
}
