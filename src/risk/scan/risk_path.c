/* Where a path or an address leads, by its spelling alone. */
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

#define SKILLS "/workspace/skills"

static const char *const scratch[] = {"/tmp", "/var/tmp", "/dev/shm"};
static const char streams[] = "/dev/null /dev/zero /dev/full /dev/stdout /dev/stderr /dev/tty";
static const char system_folders[] =
    "bin boot dev etc home lib lib64 media mnt opt proc root run sbin srv sys usr var";
static const char remote_schemes[] = "http https ftp ftps sftp ssh git ws wss s3 gs gcs az abfs hf "
                                     "rtmp rtsp tcp udp postgres postgresql mysql mongodb redis";

static bool within(const char *path, const char *folder)
{
    /* Unknown text straight after the folder's name is taken to start with a slash. */
    return text_starts(path, folder) && strchr("/" ANY_TEXT, path[strlen(folder)]);
}

static bool is_scratch(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        if (within(path, scratch[i]))
            return true;
    return false;
}

/* Not the skills: a script is judged by its text as installed, and then runs with keys. */
static bool is_free(const char *path)
{
    return (within(path, "/workspace") && !within(path, SKILLS)) || is_scratch(path) ||
           within(path, "/dev/fd") || risk_scan_listed(streams, path);
}

bool risk_path_is_harmless(const char *text)
{
    AUTO_FREE char *path = folder_alias_resolve(text);

    return is_free(path);
}

static bool is_in_skills(const char *text)
{
    AUTO_FREE char *path = *text == '/' ? folder_alias_resolve(text) : NULL;

    return path && within(path, SKILLS);
}

/* The most by which a path grows when its alias is followed. */
static size_t alias_room(void)
{
    size_t most = 0;

    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        most = strlen(alias->target) > most ? strlen(alias->target) : most;
    return most;
}

/* In place. Gives the path's new end. */
static char *follow_alias(char *path, char *end)
{
    *end = '\0';
    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        if (within(path, alias->path)) {
            size_t from = strlen(alias->path), to = strlen(alias->target);
            size_t rest = (size_t)(end - path) - from;

            memmove(path + to, path + from, rest);
            return (char *)mempcpy(path, alias->target, to) + rest;
        }
    return end;
}

static bool is_unknown(const char *resolved)
{
    return resolved[0] != '/' || resolved[1] == ANY_TEXT[0];
}

const char *risk_path_resolve(struct risk_scan *scan, const char *path)
{
    char *resolved, *end;

    if (path[0] == ANY_TEXT[0] || strnlen(path, PATH_MAX) == PATH_MAX)
        return ANY_TEXT;
    if (path[0] != '/')
        path = risk_scan_join(scan, risk_names_text(&scan->variables, "."), "/", path);
    if (path[0] != '/' || strlen(path) >= PATH_MAX)
        return ANY_TEXT;
    resolved = end = risk_scan_alloc(scan, strlen(path) + alias_room() + 1);
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");

        if (length == 2 && text_starts(path, "..")) {
            while (end > resolved && *--end != '/')
                if (strchr(PLACEHOLDERS, *end))
                    return ANY_TEXT;
        } else if (length != 1 || *path != '.') {
            *end++ = '/';
            end = follow_alias(resolved, mempcpy(end, path, length));
        }
        path += length;
    }
    *end = '\0';
    return end == resolved ? "/" : resolved;
}

const char *risk_path_sibling(struct risk_scan *scan, const char *path)
{
    const char *name;

    if (path[0] == ANY_TEXT[0] || strnlen(path, PATH_MAX) == PATH_MAX || text_ends(path, ".."))
        return ANY_TEXT;
    name = strrchr(path, '/');
    name = name ? name + 1 : path;
    return risk_scan_join(scan, risk_scan_copy(scan, path, (size_t)(name - path)), ANY_NAME, "");
}

void risk_path_enter(struct risk_scan *scan, const char *directory)
{
    risk_names_set(scan, &scan->variables, ".", risk_path_resolve(scan, directory), NULL);
}

void risk_path_store(struct risk_scan *scan, const char *path, const char *contents)
{
    path = risk_path_resolve(scan, path);
    if (!is_unknown(path))
        risk_names_set(scan, &scan->files, path, contents, NULL);
}

const char *risk_path_contents(struct risk_scan *scan, const char *path)
{
    const char *resolved = risk_path_resolve(scan, path);
    const char *contents = risk_names_text(&scan->files, resolved);

    if (text_equal(resolved, "/dev/null"))
        return "";
    return contents && risk_scan_known(resolved) ? contents : ANY_TEXT;
}

void risk_path_write(struct risk_scan *scan, const char *path)
{
    path = risk_path_resolve(scan, path);
    if (is_unknown(path) && scan->computed_write)
        *scan->computed_write = scan->computed_write->start ? *scan->computed_write : scan->piece;
    else if (is_unknown(path))
        risk_reason_add(scan, RISK_UNKNOWN, "writes to a path that is only known when it runs",
                        NULL);
    else if (within(path, SKILLS))
        risk_reason_add(scan, RISK_WRITE, "changes a skill, at", path);
    else if (!is_free(path))
        risk_reason_add(scan, RISK_WRITE, "writes beyond /workspace, to", path);
    risk_path_store(scan, path, ANY_TEXT);
}

const char *risk_path_temporary(struct risk_scan *scan)
{
    static const char path[] = "/tmp/tmp.XXXXXX";

    risk_path_store(scan, path, ANY_TEXT);
    return path;
}

/* Whether the run itself made this scratch file, or a folder that holds it. */
static bool is_own_scratch(struct risk_scan *scan, const char *path)
{
    char *folder = risk_scan_copy(scan, path, strlen(path));

    while (is_scratch(folder) && risk_scan_spend(scan, strlen(folder))) {
        bool made = risk_names_text(&scan->files, folder);

        *strrchr(folder, '/') = '\0';
        if (made && is_scratch(folder))
            return true;
    }
    return false;
}

void risk_path_delete(struct risk_scan *scan, const char *path, bool recursive)
{
    if (!*path)
        return;
    path = risk_path_resolve(scan, path);
    if ((recursive && (!path[strspn(path, "/*")] || text_equal(path, "/?*"))) ||
        text_equal(path + strspn(path, "/*"), EVERY_FILE))
        risk_reason_add(scan, RISK_ERASE | RISK_DELETE, "erases the whole sandbox", NULL);
    else if (is_unknown(path))
        risk_reason_add(scan, RISK_DELETE, "deletes files", NULL);
    else if (!is_own_scratch(scan, path))
        risk_reason_add(scan, RISK_DELETE, "deletes", path);
}

/* Whether the first `length` bytes of the text are a word of the list. */
static bool starts_listed(const char *list, const char *text, size_t length)
{
    char word[16] = "";

    if (length >= sizeof(word))
        return false;
    for (size_t i = 0; i < length; i++)
        word[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    return risk_scan_listed(list, word);
}

bool risk_path_is_system(const char *text)
{
    return is_in_skills(text) || (text[0] == '/' && !risk_path_is_harmless(text) &&
                                  starts_listed(system_folders, text + 1, strcspn(text + 1, "/")));
}

void risk_path_notice(struct risk_scan *scan, const char *text)
{
    /* Fonts, word lists, the kernel's figures and skills are named in order to be read. */
    if (within(text, "/usr/share") || within(text, "/proc") || is_in_skills(text))
        return;
    if (text_starts(text, "~/") || text_starts(text, "../") || risk_path_is_system(text))
        scan->names_outside = true;
}

/* The length of the scheme before "://", or 0. */
static size_t scheme_length(const char *text)
{
    const char *mark = memmem(text, strnlen(text, 32), "://", 3);

    return mark ? (size_t)(mark - text) : 0;
}

bool risk_path_is_loopback(const char *address)
{
    static const char *const hosts[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]"};
    size_t scheme = scheme_length(address);

    address += scheme ? scheme + 3 : 0;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        size_t length = strlen(hosts[i]);

        if (strncasecmp(address, hosts[i], length) != 0)
            continue;
        address += length;
        if (*address == ':')
            address += strspn(address, ":0123456789" PLACEHOLDERS);
        return strchr("/?", *address);
    }
    return false;
}

bool risk_path_is_remote(const char *text)
{
    return scheme_length(text) && starts_listed(remote_schemes, text, strcspn(text, ":+")) &&
           !risk_path_is_loopback(text);
}
