#include "skill/metadata/scan.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/metadata/keys.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"
#define BLANKS " \t\r\n"
#define MAX_PATTERN_BYTES 1024

static char *name_at(const char *text)
{
    return mem_strndup(text, strspn(text, LETTERS));
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && !text_equal(name, *names))
        names++;
    return *names != NULL;
}

static bool is_in_capitals(const char *name)
{
    return isupper((unsigned char)*name) && name[1] && !name[strspn(name, CAPITALS)];
}

static bool is_assigned(const char *after)
{
    after += strspn(after, "\"'`]} ");
    return after[0] == '=' && after[1] != '=';
}

/* `at` follows one of the ways to read a variable. All but a member's name are in quotes. */
static void take_name(const char *at, const char *path, json_t *suggested)
{
    bool member = at[-1] == '.', bare = member || at[-1] == '{', quoted;
    AUTO_FREE char *name = NULL;

    at += strspn(at, BLANKS);
    quoted = *at && strchr("\"'`", *at);
    name = name_at(at += quoted);
    at += strlen(name);
    if (quoted && at[strspn(at, "\"'` ")] == '+')
        return; /* only the beginning of a name */
    if ((quoted ? *at && strchr("\"'`", *at) : bare && *at != '(') && !is_assigned(at))
        keys_suggest(suggested, name, path);
}

/* const { A, B: b } = process.env; `end` is at the "=". */
static void take_pattern(const char *text, const char *end, const char *path, json_t *suggested)
{
    const char *at;

    while (end > text && strchr(BLANKS, end[-1]))
        end--;
    if (end == text || end[-1] != '}')
        return;
    for (at = end - 1; at > text && end - at < MAX_PATTERN_BYTES && !strchr("{}", at[-1]);)
        at--;
    while (at && at < end) {
        AUTO_FREE char *name = name_at(at + strspn(at, ", \t\r\n"));

        if (is_in_capitals(name))
            keys_suggest(suggested, name, path);
        at = memchr(at + 1, ',', (size_t)(end - at - 1));
    }
}

void scan_code(const char *text, const char *path, json_t *suggested)
{
    static const char *const ways[] = {
        "environ[",      "environ.get(", "getenv(", "process.env.", "process.env?.", "process.env[",
        "Deno.env.get(", "Bun.env.",     "ENV[",    "ENV.fetch(",   "$ENV{"};

    for (size_t i = 0; i < COUNT_OF(ways); i++)
        for (const char *at = text; (at = strstr(at, ways[i]));)
            take_name(at += strlen(ways[i]), path, suggested);
    for (const char *at = text; (at = strstr(at, "= process.env")); at++)
        take_pattern(text, at, path, suggested);
}

/* Adds to the object `names` each variable in capitals that the text expands. */
static void note_expanded(const char *text, json_t *names)
{
    for (const char *at = text; (at = strchr(at, '$')); at++) {
        AUTO_FREE char *name = name_at(at + 1 + (at[1] == '{'));

        if (is_in_capitals(name))
            json_object_set_new(names, name, json_true());
    }
}

/* `A=${A:-1}` does not count as setting A: a value from outside still gets through. */
static void note_set(char *command, json_t *set)
{
    static const char *const leading[] = {"export", "local", "readonly", "declare", "then",
                                          "else",   "do",    "while",    "{",       NULL};
    AUTO_JSON json_t *expanded = json_object();
    bool naming = false;

    note_expanded(command, expanded);
    for (char *word; (word = strsep(&command, " \t"));) {
        AUTO_FREE char *name = name_at(word);
        bool assignment = *name && word[strlen(name)] == '=';

        if ((assignment || naming) && !json_object_get(expanded, name))
            json_object_set_new(set, name, json_true());
        naming |= text_equal(word, "for") || text_equal(word, "read");
        if (*word && *word != '-' && !assignment && !naming && !is_among(word, leading) &&
            !text_ends(word, ")"))
            return;
    }
}

void scan_shell(const char *text, const char *path, json_t *suggested)
{
    static const char *const shells_own[] = {
        "RANDOM", "SECONDS", "LINENO",   "OPTARG",   "OPTIND",     "REPLY",   "UID", "EUID", "PPID",
        "OSTYPE", "SHLVL",   "HOSTNAME", "FUNCNAME", "PIPESTATUS", "COLUMNS", "NF",  "NR",   NULL};
    AUTO_JSON json_t *expanded = json_object(), *set = json_object();
    AUTO_FREE char *copy = mem_strdup(text);

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (line[strspn(line, BLANKS)] == '#')
            continue;
        note_expanded(line, expanded);
        for (char *command; (command = strsep(&line, ";&|"));)
            note_set(command, set);
    }
    DOC_EACH_MEMBER (name, unused, expanded)
        if (!json_object_get(set, name) && !is_among(name, shells_own))
            keys_suggest(suggested, name, path);
}

void scan_prose(const char *text, const char *path, json_t *suggested)
{
    static const char *const endings[] = {"_KEY", "_TOKEN", "_SECRET", "_PASSWORD"};
    AUTO_JSON json_t *expanded = json_object();

    note_expanded(text, expanded);
    DOC_EACH_MEMBER (name, unused, expanded)
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            if (text_ends(name, endings[i]))
                keys_suggest(suggested, name, path);
}
