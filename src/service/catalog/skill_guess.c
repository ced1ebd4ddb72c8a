#include "service/catalog/skill_guess.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MOST_WORDS 64
#define WORD_MAX 300
#define NAMED 4 /* what each sign counts for */
#define HAS_PATH 2

struct signs {
    json_t *folders; /* what may be a skill's name */
    json_t *paths;   /* what may be a file in one */
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c & 0x80 || (c && strchr("_./-", c));
}

static bool looks_like_a_skill_s(const char *path)
{
    static const char *const folders[] = {"scripts/", "references/", "assets/"};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (text_starts(path, folders[i]))
            return true;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++)
        for (const struct language_script *kind = at->scripts; kind->suffix; kind++)
            if (*path != '/' && text_ends(path, kind->suffix))
                return true;
    return false;
}

static void add(json_t *list, const char *text, size_t length)
{
    if (json_array_size(list) < MOST_WORDS)
        json_array_append_new(list, json_stringn(text, length));
}

static void read_word(char *word, const struct signs *signs)
{
    const char *below = strstr(word, "skills/");
    char *path = word + (text_starts(word, "./") ? 2 : 0);

    if (below) { /* skills/NAME, or skills/public/NAME */
        below += strlen("skills/");
        for (int i = 0; i < 2 && *below; i++) {
            size_t length = strcspn(below, "/");

            add(signs->folders, below, length);
            below += length + (below[length] == '/');
        }
    } else if (looks_like_a_skill_s(path)) {
        add(signs->paths, path, strlen(path));
    } else if (strstr(path, "scripts.") && !strchr(path, '/')) { /* a Python module */
        AUTO_FREE char *file = mem_printf("%s.py", path);

        for (size_t i = 0; path[i]; i++)
            if (path[i] == '.')
                file[i] = '/';
        add(signs->paths, file, strlen(file));
    }
}

static void read_code(const char *code, const struct signs *signs)
{
    for (size_t length; *code; code += length ? length : 1) {
        char word[WORD_MAX];
        bool is_path = false;

        for (length = 0; is_in_word(code[length]); length++)
            is_path |= code[length] == '/' || code[length] == '.';
        if (!is_path || length >= sizeof(word))
            continue;
        memcpy(word, code, length);
        word[length] = '\0';
        read_word(word, signs);
    }
}

/* A bare name such as main.py is no sign by itself. */
static int64_t score(const json_t *row, const char *code)
{
    int64_t mentioned = strstr(code, doc_text(row, "name")) != NULL;

    if (doc_int(row, "named"))
        return NAMED;
    return doc_int(row, "in_folder") ? HAS_PATH + mentioned : mentioned;
}

json_t *skill_guess(struct db *db, const struct skill_set_view *view, const char *code,
                    struct error *err)
{
    AUTO_JSON json_t *folders = json_array(), *paths = json_array(), *skills = NULL, *rows = NULL;
    json_t *names;
    int64_t best = 1;

    if (view->serial)
        read_code(code, &(struct signs){folders, paths});
    if (!json_array_size(folders) && !json_array_size(paths))
        return json_array();
    if (!(skills = skill_set_skills(db, view, err)) ||
        !(rows = db_rows(db, err,
                         "SELECT * FROM (SELECT s.value ->> 'name' AS name,"
                         " s.value ->> 'name' IN (SELECT value FROM json_each(?2)) AS named,"
                         " (SELECT max(instr(f.path, '/')) FROM skill_files f"
                         "  WHERE f.version = s.value ->> 'version'"
                         "  AND f.path IN (SELECT value FROM json_each(?3))) AS in_folder"
                         " FROM json_each(?1) s) WHERE named OR in_folder IS NOT NULL",
                         skills, folders, paths)))
        return NULL;
    names = json_array();
    DOC_EACH (row, rows) {
        int64_t own = score(row, code);

        if (own > best)
            json_array_clear(names);
        best = own > best ? own : best;
        if (own == best)
            json_array_append(names, doc_get(row, "name"));
    }
    return names;
}
