#include "alcove/skill/archive/path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"

#define SEPARATORS "/\\"

bool path_is_absolute(const char *given)
{
    return strspn(given, SEPARATORS) ||
           (isalpha((unsigned char)*given) && given[1] == ':' && strspn(given + 2, SEPARATORS));
}

static int clean(const char *given, struct buf *path, struct error *err)
{
    if (path_is_absolute(given))
        return path_refuse(err, "the path \"%.300s\" is absolute, so it leaves the bundle", given);
    for (const char *part = given; *(part += strspn(part, SEPARATORS));) {
        size_t length = strcspn(part, SEPARATORS);

        if (length == 2 && text_starts(part, ".."))
            return path_refuse(err, "the path \"%.300s\" has \"..\", which leaves the bundle",
                               given);
        if (length != 1 || *part != '.')
            buf_printf(path, "%s%.*s", path->length ? "/" : "", (int)length, part);
        if (length > NAME_MAX || path->overflow)
            return path_refuse(err,
                               "the path \"%.300s\" is too long: it may have %d bytes, and %d in "
                               "one part",
                               given, PATH_MAX_BYTES, NAME_MAX);
        part += length;
    }
    if (!text_printable(buf_text(path), path->length) && !path_is_junk(buf_text(path)))
        return path_refuse(err, "the path \"%.300s\" has a control character", given);
    return 0;
}

char *path_clean(const char *given, struct error *err)
{
    AUTO_BUF struct buf path = BUF_INIT(PATH_MAX_BYTES);

    return clean(given, &path, err) < 0 ? NULL : buf_take(&path);
}

static bool has_part(const char *path, const char *const *patterns)
{
    AUTO_FREE char *copy = mem_strdup(path);

    for (char *rest = copy, *part; (part = strsep(&rest, "/"));)
        for (const char *const *pattern = patterns; *pattern; pattern++)
            if (fnmatch(*pattern, part, FNM_CASEFOLD) == 0)
                return true;
    return false;
}

bool path_is_junk(const char *path)
{
    static const char *const junk[] = {
        "__MACOSX",    ".DS_Store",         "._*",  "Icon\r",      "Thumbs.db",
        "desktop.ini", "*:Zone.Identifier", ".git", "__pycache__", NULL};

    return has_part(path, junk);
}

bool path_is_vendored(const char *path)
{
    return has_part(path, (const char *const[]){"node_modules", "site-packages", NULL});
}

bool path_is_manifest(const char *path)
{
    return strcasecmp(text_last_part(path), PATH_MANIFEST) == 0;
}

const char *path_beneath(const char *outer, const char *inner)
{
    size_t length = strlen(outer);

    if (!length)
        return inner;
    if (!text_starts(inner, outer) || (inner[length] && inner[length] != '/'))
        return NULL;
    return inner + length + (inner[length] == '/');
}

char *path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');

    return mem_strndup(path, slash ? (size_t)(slash - path) : 0);
}

char *path_join(const char *folder, const char *rest)
{
    return mem_printf("%s%s%s", folder, *folder && *rest ? "/" : "", rest);
}

char *path_between(const char *link, const char *target)
{
    AUTO_BUF struct buf way = BUF_INIT(2 * strlen(link) + strlen(target) + 1);

    for (; *link; link++)
        if (*link == '/')
            buf_puts(&way, "../");
    buf_puts(&way, *target ? target : ".");
    return buf_take(&way);
}
