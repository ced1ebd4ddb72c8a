#include "risk/scan/risk_scan.h"

#include <ctype.h>
#include <string.h>

/* Reads up to `most` digits. */
static char number(const char **at, const char *end, unsigned base, unsigned most)
{
    static const char digits[] = "0123456789abcdef";
    unsigned value = 0;

    for (; most && *at < end; most--, ++*at) {
        const char *digit = memchr(digits, tolower((unsigned char)**at), base);

        if (!digit)
            break;
        value = value * base + (unsigned)(digit - digits);
    }
    return (char)(value && value < 0x80 ? value : '?');
}

const char *risk_escape_decode(struct risk_scan *scan, const char *text, size_t length)
{
    static const char letters[] = "ntr\\'\"`$/", meanings[] = "\n\t\r\\'\"`$/";
    char *decoded = risk_scan_alloc(scan, length + 1), *out = decoded;

    for (const char *at = text, *end = text + length; at < end;) {
        const char *letter;

        if (*at != '\\' || at + 1 == end) {
            *out++ = *at++;
        } else if ((letter = strchr(letters, *++at))) {
            *out++ = meanings[letter - letters];
            at++;
        } else if (*at == 'x' || *at == 'u') {
            unsigned most = *at++ == 'x' ? 2 : 4;

            *out++ = number(&at, end, 16, most);
        } else if (*at >= '0' && *at <= '7') {
            *out++ = number(&at, end, 8, 3);
        } else if (*at == '\n') {
            at++;
        } else {
            *out++ = '\\';
        }
    }
    return decoded;
}
