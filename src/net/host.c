#include "alcove/net/host.h"

#include <idn2.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/text.h"

#define MAX_LABEL 63
#define DIGITS "0123456789"

static bool is_number(const char *label)
{
    if (text_starts(label, "0x"))
        return label[2 + strspn(label + 2, DIGITS "abcdef")] == '\0';
    return label[strspn(label, DIGITS)] == '\0';
}

static bool is_name(const char *name)
{
    for (const char *label = name;;) {
        /* Underscores are not in the standard, but real hosts have them. */
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);

        if (length == 0 || length > MAX_LABEL)
            return false;
        if (label[length] != '.')
            return label[length] == '\0' && !is_number(label);
        label += length + 1;
    }
}

struct host host_from_address(const struct address *address)
{
    struct host host = {.is_address = true, .address = *address};

    address_format(address, host.text);
    return host;
}

bool host_parse(const char *text, size_t length, struct host *host)
{
    struct host parsed = {0};
    struct address address;

    if (address_parse(text, length, &address)) {
        *host = host_from_address(&address);
        return true;
    }
    if (length && text[length - 1] == '.')
        length--;
    if (length >= sizeof(parsed.text) || memchr(text, '\0', length))
        return false;
    for (size_t i = 0; i < length; i++)
        parsed.text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] | 0x20 : text[i]);
    if (!is_name(parsed.text))
        return false;
    *host = parsed;
    return true;
}

bool host_parse_typed(const char *text, struct host *host)
{
    char *ascii = NULL;
    bool valid = host_parse(text, strlen(text), host);

    if (!valid && idn2_to_ascii_8z(text, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) == IDN2_OK)
        valid = host_parse(ascii, strlen(ascii), host);
    idn2_free(ascii);
    return valid;
}

bool host_parse_port(const char *text, size_t length, uint16_t *port)
{
    unsigned number = 0;

    if (length > strlen("65535"))
        return false;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        number = number * 10 + (unsigned)(text[i] - '0');
    }
    if (number == 0 || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

bool host_parse_authority(const char *text, size_t length, struct host *host, uint16_t *port)
{
    const char *end = text + length;
    bool bracketed = length && text[0] == '[';
    const char *start = text + bracketed;
    const char *stop = memchr(text, bracketed ? ']' : ':', length);
    const char *rest = stop ? stop + bracketed : end;
    uint16_t number = 0;

    if (bracketed && (!stop || !memchr(start, ':', (size_t)(stop - start))))
        return false;
    if (rest < end &&
        (*rest != ':' || !host_parse_port(rest + 1, (size_t)(end - rest - 1), &number)))
        return false;
    if (!host_parse(start, (size_t)((stop ? stop : end) - start), host))
        return false;
    *port = number;
    return true;
}

char *host_label(const struct host *host, uint16_t port, char label[HOST_LABEL_SIZE])
{
    int length =
        snprintf(label, HOST_LABEL_SIZE, strchr(host->text, ':') ? "[%s]" : "%s", host->text);

    if (port)
        snprintf(label + length, HOST_LABEL_SIZE - (size_t)length, ":%u", port);
    return label;
}

bool host_is_below(const char *name, const char *parent)
{
    size_t length = strlen(name);
    size_t tail = strlen(parent);

    return length > tail + 1 && name[length - tail - 1] == '.' && text_ends(name, parent);
}

bool host_is_localhost(const char *name)
{
    return text_equal(name, "localhost") || host_is_below(name, "localhost");
}
