#include "guest/folders/run_text.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define SCRIPT_BYTES (256U << 10) /* that are read of each */
#define MOST_SCRIPTS 16
#define MOST_GUESSES 128

struct search {
    const struct guest *guest;
    struct buf *text;
    char *folders[3]; /* the run's, its skill's, and that of the last `cd` or script */
    ino_t read[MOST_SCRIPTS];
    size_t read_count, guesses;
};

static bool is_in_name(char byte)
{
    return (unsigned char)byte >= 0x80 || isalnum((unsigned char)byte) || byte == '_' ||
           byte == '-' || byte == '.';
}

static bool is_in_path(char byte)
{
    return is_in_name(byte) || byte == '/';
}

/* Gives whether there is such a file. Those of /proc have no size, so none of them is read. */
static bool add_file(struct search *search, const char *path)
{
    static char bytes[SCRIPT_BYTES];
    AUTO_FD int place = fs_openat2(search->guest->workdir, path, O_PATH, RESOLVE_NO_MAGICLINKS);
    AUTO_FREE char *again = NULL;
    AUTO_FD int file = -1;
    struct stat found;
    ssize_t got;

    if (place < 0 || fstat(place, &found) < 0 || !S_ISREG(found.st_mode) || !found.st_size)
        return false;
    for (size_t i = 0; i < search->read_count; i++)
        if (search->read[i] == found.st_ino)
            return true;
    search->read[search->read_count++] = found.st_ino;
    again = mem_printf("/proc/self/fd/%d", place);
    file = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if ((got = read(file, bytes, MIN(sizeof(bytes), (size_t)found.st_size))) > 0)
        buf_printf(search->text, "\n%.*s", (int)got, bytes);
    return true;
}

static void enter(struct search *search, const char *path, size_t length)
{
    char *folder = mem_strndup(path, length);

    free(search->folders[2]);
    search->folders[2] = folder;
}

static void add_script(struct search *search, const char *name)
{
    search->guesses++;
    for (size_t i = 0; i < COUNT_OF(search->folders); i++) {
        AUTO_FREE char *path = NULL;

        if (!search->folders[i] || !*search->folders[i])
            continue;
        path = *name == '/' ? mem_strdup(name) : mem_printf("%s/%s", search->folders[i], name);
        if (add_file(search, path)) {
            enter(search, path, (size_t)(strrchr(path, '/') - path));
            return;
        }
    }
}

static bool is_script(const char *word)
{
    static const char *const endings[] = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".R", ".sql"};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(word, endings[i]))
            return true;
    return false;
}

static void follow(struct search *search, const char *before, const char *word)
{
    AUTO_FREE char *module = NULL;

    if (text_starts(word, "SKILL_DIR/") || text_equal(before, "SKILL_DIR"))
        word += strcspn(word, "/") + (strchr(word, '/') != NULL);
    if (is_script(word))
        add_script(search, word);
    else if (text_equal(before, "cd"))
        enter(search, word, strlen(word));
    else if (text_equal(before, "require"))
        module = mem_printf("%s.js", word);
    else if (text_equal(before, "import") || text_equal(before, "from") || text_equal(before, "-m"))
        module = mem_printf("%s.py", word);
    if (module)
        add_script(search, module);
}

/* By position, since the text grows meanwhile. */
static void add_scripts(struct search *search)
{
    char words[2][WIRE_NAME_SIZE] = {"", ""};
    const struct buf *text = search->text;

    for (size_t at = 0, count = 0, length; at < text->length; at += length + 1) {
        char *word = words[count % 2];

        for (length = 0; is_in_path(text->data[at + length]);)
            length++;
        if (length == 0 || length >= WIRE_NAME_SIZE)
            continue;
        memcpy(word, text->data + at, length);
        word[length] = '\0';
        follow(search, words[++count % 2], word);
        if (search->read_count == MOST_SCRIPTS || search->guesses == MOST_GUESSES)
            return;
    }
}

static char *take_string(struct buf *text)
{
    char *string = mem_strdup(buf_text(text));

    buf_consume(text, MIN(strlen(string) + 1, text->length));
    return string;
}

int run_text_read(const struct guest *guest, int file, struct buf *text, struct error *err)
{
    struct search search = {.guest = guest, .text = text};

    *text = BUF_INIT(WIRE_ARRANGE_MAX + MOST_SCRIPTS * (SCRIPT_BYTES + 1));
    if (buf_read_fd(text, file, err) < 0)
        return -1;
    search.folders[0] = take_string(text);
    search.folders[1] = take_string(text);
    add_scripts(&search);
    for (size_t i = 0; i < COUNT_OF(search.folders); i++)
        free(search.folders[i]);
    return 0;
}

/* Gives where it next stands as a whole name, from `at` on. */
static const char *find_name(const char *text, const char *at, const char *name)
{
    for (; (at = strstr(at, name)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return at;
    return NULL;
}

bool run_text_has_command(const char *text, const char *command)
{
    return find_name(text, text, command) != NULL;
}

static bool follows(const char *text, const char *at, const char *folder)
{
    return (size_t)(at - text) >= strlen(folder) && text_starts(at - strlen(folder), folder);
}

static bool is_in_workdir(const char *text, const char *at)
{
    static const char *const here[] = {"", "./", "/workspace/", "/home/claude/", "/home/sandbox/"};

    for (size_t i = 0; i < COUNT_OF(here); i++)
        if (follows(text, at, here[i]) &&
            (at - strlen(here[i]) == text || !is_in_path(*(at - strlen(here[i]) - 1))))
            return true;
    return false;
}

static bool is_in_uploads(const char *text, const char *at)
{
    at -= follows(text, at, "\"") || follows(text, at, "'");
    return follows(text, at, WIRE_UPLOADS "/") || follows(text, at, FOLDER_ALIAS_DATA "/");
}

static bool has_name(const char *text, const char *name,
                     bool (*is_placed)(const char *text, const char *at))
{
    AUTO_BUF struct buf escaped = BUF_INIT(2 * WIRE_NAME_SIZE);

    for (const char *at = text; (at = find_name(text, at, name)); at++)
        if (is_placed(text, at))
            return true;
    if (strchr(name, '\\') || !strpbrk(name, " ()'&"))
        return false;
    for (const char *at = name; *at; at++) /* as a shell takes it without quotes */
        buf_printf(&escaped, "%s%c", strchr(" ()'&", *at) ? "\\" : "", *at);
    return has_name(text, buf_text(&escaped), is_placed);
}

bool run_text_has_bare_name(const char *text, const char *name)
{
    return has_name(text, name, is_in_workdir);
}

bool run_text_has_upload_path(const char *text, const char *name)
{
    return has_name(text, name, is_in_uploads);
}

/* Also where the path is put together, as in os.path.join("/mnt", "data"). */
bool run_text_uses_data_folder(const char *text)
{
    for (const char *at = text; (at = find_name(text, at, "mnt")); at++)
        if (!text_starts(at, "mnt/") || text_starts(at, "mnt/data") || !is_in_name(at[4]))
            return true;
    return false;
}

bool run_text_lists_folders(const char *text)
{
    static const char *const commands[] = {"ls", "find", "tree", "du", "zip", "tar", "-r", "-R"};
    static const char *const calls[] = {"glob",  "listdir",  "iterdir",      "scandir", "readdir",
                                        "walk(", "copytree", "make_archive", "/*",      "*."};

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (run_text_has_command(text, commands[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strstr(text, calls[i]))
            return true;
    return false;
}
