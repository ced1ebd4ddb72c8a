/* `alcove template`: builds, imports, lists and removes the templates of a cache. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/schema/doc.h"
#include "alcove/service/daemon/options.h"
#include "root/command/command.h"
#include "root/template/image.h"
#include "root/template/recipe.h"

#define MAX_LIMIT 1000000000

#define usage_error(err, ...) error_set(err, ERROR_INVALID, CLI_USAGE, __VA_ARGS__)

static const char help[] =
    "Usage: alcove template build [RECIPE] [--name NAME] [--if-changed]\n"
    "       alcove template import NAME FILE [--env NAME=VALUE]... [--max-size-mb N]\n"
    "                                        [--max-entries N]\n"
    "       alcove template list\n"
    "       alcove template remove NAME\n"
    "\n"
    "  build   Runs a recipe: a built-in one (by default " RECIPE_DEFAULT ") or a file.\n"
    "          With --if-changed, only if the template is missing or its recipe has changed.\n"
    "  import  Unpacks a root file system from a tar archive, such as `docker export` writes:\n"
    "          plain, gzip, zstd or xz. FILE may be - for standard input.\n"
    "  list    Shows the templates. The other commands need root.\n"
    "  remove  Deletes a template that nothing is using.\n"
    "\n"
    "  --config FILE       the daemon's configuration file, for its template_dir\n"
    "  --template-dir DIR  the cache (/var/cache/alcove/templates); it overrides the file\n";

/* Each value is a letter, by which a subcommand lists the options that it takes. */
static const struct option long_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"config", required_argument, NULL, 'c'},
    {"template-dir", required_argument, NULL, 'd'},
    {"name", required_argument, NULL, 'n'},
    {"if-changed", no_argument, NULL, 'i'},
    {"env", required_argument, NULL, 'e'},
    {"max-size-mb", required_argument, NULL, 's'},
    {"max-entries", required_argument, NULL, 'm'},
    {0},
};
#define COMMON_OPTIONS "hcd"

struct arguments {
    const char *given[CHAR_MAX]; /* the options' last values, by letter; "" for one that has none */
    const char **env;            /* has room for every argument */
    size_t env_count;
    struct unpack_limits limits;
    char **operands; /* ends in NULL */
};

static long long megabytes(const struct manifest *manifest)
{
    return (manifest->size_bytes + (1 << 20) - 1) >> 20;
}

static int run_build(const struct cache *cache, const struct arguments *arguments,
                     struct error *err)
{
    struct image_build request = {
        .recipe = arguments->operands[0] ? arguments->operands[0] : RECIPE_DEFAULT,
        .name = arguments->given['n'],
        .if_changed = arguments->given['i'] != NULL,
    };
    int64_t started_ms = clock_mono_ms();
    struct manifest manifest;
    int built = image_build(cache, &request, &manifest, err);

    if (built > 0)
        printf("Built the template %s (%lld MB) in %lld s.\n", manifest.name, megabytes(&manifest),
               (long long)(clock_mono_ms() - started_ms) / 1000);
    else if (built == 0)
        printf("Kept the template %s (from the %s).\n", manifest.name, manifest.source);
    return built;
}

static int run_import(const struct cache *cache, const struct arguments *arguments,
                      struct error *err)
{
    struct image_import request = {
        .name = arguments->operands[0],
        .path = arguments->operands[1],
        .env = arguments->env,
        .limits = arguments->limits,
    };
    struct manifest manifest;

    if (image_import(cache, &request, &manifest, err) < 0)
        return -1;
    printf("Imported the template %s (%lld MB).\n", manifest.name, megabytes(&manifest));
    return 0;
}

static int run_list(const struct cache *cache, const struct arguments *arguments, struct error *err)
{
    AUTO_FREE struct cache_entry *entries = NULL;
    size_t count;

    (void)arguments;
    if (cache_list(cache, &entries, &count, err) < 0)
        return -1;
    printf("%-20s %9s  %-20s  %s\n", "NAME", "SIZE", "CREATED", "SOURCE");
    for (size_t i = 0; i < count; i++) {
        struct manifest manifest;
        struct error damage;

        if (manifest_read(cache, entries[i].id, &manifest, &damage) < 0)
            printf("%-20s %9s  %-20s  %s\n", entries[i].name, "?", "?", damage.detail);
        else
            printf("%-20s %6lld MB  %.19sZ  %s\n", entries[i].name, megabytes(&manifest),
                   manifest.created_at, manifest.source);
    }
    return 0;
}

static int run_remove(const struct cache *cache, const struct arguments *arguments,
                      struct error *err)
{
    if (cache_remove(cache, arguments->operands[0], err) < 0)
        return -1;
    printf("Removed the template %s.\n", arguments->operands[0]);
    return 0;
}

static const struct subcommand {
    const char *name;
    int (*run)(const struct cache *cache, const struct arguments *arguments, struct error *err);
    const char *options;
    int least_operands;
    int most_operands;
    const char *operands;
} subcommands[] = {
    {"build", run_build, COMMON_OPTIONS "ni", 0, 1, "at most one RECIPE"},
    {"import", run_import, COMMON_OPTIONS "esm", 2, 2, "a NAME and a FILE"},
    {"list", run_list, COMMON_OPTIONS, 0, 0, "no argument"},
    {"remove", run_remove, COMMON_OPTIONS, 1, 1, "one NAME"},
};

static int parse_limit(const char *option, const char *text, int64_t *limit, struct error *err)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (*end || value < 1 || value > MAX_LIMIT)
        return usage_error(err, "--%s takes a number from 1 to %d", option, MAX_LIMIT);
    *limit = value;
    return 0;
}

static int parse_options(int argc, char **argv, struct arguments *arguments, struct error *err)
{
    for (int letter; (letter = getopt_long(argc, argv, ":h", long_options, NULL)) != -1;) {
        const char *value = optarg ? optarg : "";

        if (letter == ':')
            return usage_error(err, "%s needs a value", argv[optind - 1]);
        if (letter == '?')
            return usage_error(err, "there is no option %s", argv[optind - 1]);
        arguments->given[letter] = value;
        if (letter == 'e')
            arguments->env[arguments->env_count++] = value;
        if ((letter == 's' &&
             parse_limit("max-size-mb", value, &arguments->limits.size_mb, err) < 0) ||
            (letter == 'm' &&
             parse_limit("max-entries", value, &arguments->limits.entries, err) < 0))
            return -1;
    }
    return 0;
}

static int run(const struct subcommand *subcommand, int operand_count,
               const struct arguments *arguments, struct error *err)
{
    AUTO_CACHE struct cache cache = CACHE_INIT;
    AUTO_JSON json_t *options = NULL;
    const char *config = arguments->given['c'], *path = arguments->given['d'];

    for (size_t i = 0; long_options[i].name; i++)
        if (arguments->given[long_options[i].val] &&
            !strchr(subcommand->options, long_options[i].val))
            return usage_error(err, "%s has no option --%s", subcommand->name,
                               long_options[i].name);
    if (operand_count < subcommand->least_operands || operand_count > subcommand->most_operands)
        return usage_error(err, "%s takes %s", subcommand->name, subcommand->operands);
    options = options_load(config || path ? config : options_installed_file(), err);
    if (!options || cache_open(&cache, path ? path : doc_text(options, "template_dir"), err) < 0)
        return -1;
    return subcommand->run(&cache, arguments, err);
}

int command_template(int argc, char **argv, struct error *err)
{
    AUTO_FREE const char **env = mem_zero((size_t)argc, sizeof(*env));
    struct arguments arguments = {
        .env = env,
        .limits = {UNPACK_DEFAULT_SIZE_MB, UNPACK_DEFAULT_ENTRIES},
    };

    if (parse_options(argc, argv, &arguments, err) < 0)
        return -1;
    if (arguments.given['h']) {
        fputs(help, stdout);
        return 0;
    }
    arguments.operands = argv + optind + 1;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (text_equal(argv[optind], subcommands[i].name))
            return run(&subcommands[i], argc - optind - 1, &arguments, err);
    return usage_error(err, "say build, import, list or remove: see 'alcove template --help'");
}
