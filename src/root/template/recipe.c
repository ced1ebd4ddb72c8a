#include "root/template/recipe.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"

#define MAX_SIZE (1024 * 1024)
#define SUFFIX ".recipe"
#define PARENT_STEP "from_template"

#define bad_recipe(err, ...) error_set(err, ERROR_INVALID, "invalid_recipe", __VA_ARGS__)

EMBED(recipe_standard, "etc/templates/standard.recipe");
EMBED(recipe_documents, "etc/templates/documents.recipe");
EMBED(recipe_desktop, "etc/templates/desktop.recipe");
EMBED(builder_main, "src/root/template/builder/main.sh");
EMBED(builder_host, "src/root/template/builder/host.sh");
EMBED(builder_steps, "src/root/template/builder/steps.sh");
EMBED(builder_languages, "src/root/template/builder/languages.sh");
EMBED(builder_preload, "src/root/template/builder/preload.py");
EMBED(site_init, "src/guest/alcove_site/__init__.py");
EMBED(site_tables, "src/guest/alcove_site/tables.py");
EMBED(site_habits, "src/guest/alcove_site/habits.py");
EMBED(site_delivery, "src/guest/alcove_site/delivery.py");
EMBED(site_fonts, "src/guest/alcove_site/fonts.py");
EMBED(site_fpdf_fonts, "src/guest/alcove_site/fpdf_fonts.py");
EMBED(site_matplotlib_fonts, "src/guest/alcove_site/matplotlib_fonts.py");
EMBED(site_open_file, "src/guest/alcove_site/open_file.py");
EMBED(site_pillow_fonts, "src/guest/alcove_site/pillow_fonts.py");
EMBED(site_reportlab_fonts, "src/guest/alcove_site/reportlab_fonts.py");
EMBED(site_show, "src/guest/alcove_site/show.py");
EMBED(site_show_figures, "src/guest/alcove_site/show_figures.py");
EMBED(site_show_hooks, "src/guest/alcove_site/show_hooks.py");
EMBED(site_weasyprint_fonts, "src/guest/alcove_site/weasyprint_fonts.py");
EMBED(site_wrap, "src/guest/alcove_site/wrap.py");

struct file {
    const char *name;
    const char *text;
};

static const struct file built_in_recipes[] = {
    {RECIPE_DEFAULT, recipe_standard},
    {"documents", recipe_documents},
    {"desktop", recipe_desktop},
};

static const struct file builder_files[] = {
    {RECIPE_MAIN_FILE, builder_main},
    {"host.sh", builder_host},
    {"steps.sh", builder_steps},
    {"preload.py", builder_preload},
    {"languages.sh", builder_languages},
    {"site-__init__.py", site_init},
    {"site-tables.py", site_tables},
    {"site-habits.py", site_habits},
    {"site-delivery.py", site_delivery},
    {"site-fonts.py", site_fonts},
    {"site-fpdf_fonts.py", site_fpdf_fonts},
    {"site-matplotlib_fonts.py", site_matplotlib_fonts},
    {"site-open_file.py", site_open_file},
    {"site-pillow_fonts.py", site_pillow_fonts},
    {"site-reportlab_fonts.py", site_reportlab_fonts},
    {"site-show.py", site_show},
    {"site-show_figures.py", site_show_figures},
    {"site-show_hooks.py", site_show_hooks},
    {"site-weasyprint_fonts.py", site_weasyprint_fonts},
    {"site-wrap.py", site_wrap},
};

static int load_built_in(struct recipe *recipe, const char *name, struct error *err)
{
    AUTO_BUF struct buf known = BUF_INIT(MAX_SIZE);

    for (size_t i = 0; i < COUNT_OF(built_in_recipes); i++) {
        if (text_equal(name, built_in_recipes[i].name)) {
            recipe->built_in = true;
            TEXT_COPY(recipe->name, name);
            return buf_puts(&recipe->text, built_in_recipes[i].text);
        }
        buf_printf(&known, "%s, ", built_in_recipes[i].name);
    }
    return bad_recipe(err, "there is no built-in recipe \"%s\": name %sor a file, as in ./%s", name,
                      buf_text(&known), name);
}

static bool has_suffix(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, SUFFIX) == 0;
}

static int load_file(struct recipe *recipe, const char *path, struct error *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUF struct buf raw = BUF_INIT(MAX_SIZE);
    const char *file = basename(path);
    AUTO_FREE char *name =
        mem_strndup(file, strlen(file) - (has_suffix(file) ? strlen(SUFFIX) : 0));

    if (fd < 0)
        return error_errno(err, "open %s", path);
    if (buf_read_fd(&raw, fd, err) < 0)
        return error_wrap(err, "%s", path);
    if (strlen(buf_text(&raw)) != raw.length)
        return bad_recipe(err, "%s is no recipe: save it as UTF-8 text", path);
    /* bash would take a byte order mark and carriage returns for parts of words. */
    if (raw.length)
        buf_append(&recipe->text, raw.data,
                   text_to_unix(raw.data, strchr(raw.data, '\n') ? TEXT_CRLF : TEXT_CR));
    TEXT_COPY(recipe->name, name);
    for (char *letter = recipe->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return 0;
}

/* The parent is locked and hashed before bash runs, so that one step is read here too. */
static int find_parent(struct recipe *recipe, struct error *err)
{
    AUTO_FREE char *copy = mem_strdup(buf_text(&recipe->text));
    char *rest = copy;

    for (char *line; (line = strsep(&rest, "\n"));) {
        char *words;
        const char *step = strtok_r(line, " \t", &words);
        const char *name = step ? strtok_r(NULL, " \t'\"", &words) : NULL;

        if (text_equal(step, PARENT_STEP) && name) {
            TEXT_COPY(recipe->parent, name);
            return cache_check_name(name, err) < 0 ? error_wrap(err, PARENT_STEP) : 0;
        }
    }
    return 0;
}

int recipe_load(struct recipe *recipe, const char *which, struct error *err)
{
    bool is_file = strchr(which, '/') || has_suffix(which);

    *recipe = (struct recipe){.text = BUF_INIT(MAX_SIZE)};
    if ((is_file ? load_file : load_built_in)(recipe, which, err) < 0)
        return -1;
    return find_parent(recipe, err);
}

void recipe_release(struct recipe *recipe)
{
    buf_release(&recipe->text);
}

int recipe_hash(const struct recipe *recipe, const char *parent_id, char hash[MANIFEST_HASH_SIZE],
                struct error *err)
{
    AUTO_BUF struct buf all = BUF_INIT(2 * MAX_SIZE);

    buf_printf(&all, "%s\n%s", parent_id, buf_text(&recipe->text));
    for (size_t i = 0; i < COUNT_OF(builder_files); i++)
        buf_puts(&all, builder_files[i].text);
    if (all.overflow)
        return error_internal(err, "the recipe can't be hashed");
    sha256_hex(all.data, all.length, hash, MANIFEST_HASH_SIZE);
    return 0;
}

int recipe_install(const struct recipe *recipe, int folder, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(builder_files); i++) {
        const struct file *file = &builder_files[i];

        if (fs_create(folder, file->name, 0644, file->text, strlen(file->text), err) < 0)
            return -1;
    }
    return fs_create(folder, RECIPE_FILE, 0644, buf_text(&recipe->text), recipe->text.length, err);
}
