/* Paths: of routes, of workspaces, in archives, in HTTP rules, and the names of downloads. */
#include <limits.h>

#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_http.h"
#include "alcove/gateway/fetch/fetch_name.h"
#include "alcove/http/handler/route.h"
#include "alcove/mask/secret_encodings.h"
#include "alcove/service/files/workdir_file.h"
#include "alcove/skill/archive/archive_index.h"
#include "alcove/skill/archive/path.h"
#include "fuzz.h"
#include "guest/fs_helper/fs_helper.h"

/* Relative, with no empty part, "." or "..". */
static bool is_clean(const char *path)
{
    AUTO_FREE char *framed = mem_printf("/%s/", path);

    return !*path || (!strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../"));
}

static void check_route(struct input input)
{
    static const struct route routes[] = {{"GET", "/w/{id}"},
                                          {"PUT", "/w/{id}"},
                                          {"GET", "/w/{id}/files/{path...}"},
                                          {"POST", "/w/{id}/stop"},
                                          {0}};
    AUTO_FREE char *path = fuzz_text(input), *decoded = NULL;
    AUTO_JSON json_t *params = json_object();
    AUTO_BUF struct buf encoded = FUZZ_BUF;
    char allow[ROUTE_ALLOW_SIZE];
    struct error err;

    if (route_find((const struct route *[]){routes, NULL}, "GET", path, params, allow, &err))
        REQUIRE(field_check_id("", doc_text(params, "id"), strlen(doc_text(params, "id")), &err) ==
                0);
    else
        fuzz_require_refusal(&err);
    secret_encodings_percent(path, "", &encoded);
    decoded = route_decode("path", buf_text(&encoded), encoded.length, &err);
    REQUIRE(text_equal(decoded, fuzz_is_utf8(path) ? path : NULL));
    free(route_decode("path", input.bytes, input.length, &err));
}

static void require_cleaned(char *(*clean)(const char *, struct error *), const char *given)
{
    struct error err;
    AUTO_FREE char *path = clean(given, &err), *again = NULL;

    if (!path) {
        fuzz_require_refusal(&err);
        return;
    }
    REQUIRE(is_clean(path) && strlen(path) < PATH_MAX);
    again = clean(path, &err);
    REQUIRE(!again || text_equal(again, path));
}

static void check_file(struct input input)
{
    AUTO_FREE char *given = fuzz_line(&input), *inside = tree_resolve("/home/user", given);
    AUTO_FREE char *for_model = workdir_file_resolve_for_model(given, &(struct error){0});

    require_cleaned(workdir_file_clean_path, given);
    require_cleaned(workdir_file_resolve_path, given);
    require_cleaned(path_clean, given);
    REQUIRE(!for_model || is_clean(for_model) || text_equal(for_model, "/tmp") ||
            (text_starts(for_model, "/tmp/") && is_clean(for_model + 1)));
    REQUIRE(*inside == '/' && is_clean(inside + 1));
}

static void require_resolved(const struct archive_index *index, const char *link)
{
    struct error err;
    AUTO_FREE char *end = archive_index_resolve(index, link, &err);

    if (!end) {
        fuzz_require_refusal(&err);
        return;
    }
    REQUIRE(is_clean(end));
    for (size_t i = 0; i < index->count; i++)
        REQUIRE(!index->entries[i].target || !path_beneath(index->entries[i].path, end));
    free(path_between(link, end));
}

/* Lines are paths and their links' targets in turn. A link ends inside, and at no other link. */
static void check_archive(struct input input)
{
    struct archive_index index = {0};
    struct error err;

    while (input.length) {
        AUTO_FREE char *given = fuzz_line(&input), *target = fuzz_line(&input);
        AUTO_FREE char *path = path_clean(given, &err);
        struct archive_index_entry entry = {path, *target ? target : NULL, .ordinal = index.count};

        if (path && *path)
            REQUIRE(archive_index_add(&index, entry, &err) == 0);
    }
    if (archive_index_finish(&index, NULL, &err) == 0)
        for (size_t i = 0; i < index.count && i < 16; i++)
            require_resolved(&index, index.entries[i].path);
    archive_index_release(&index);
}

static bool is_allowed(const char *action, const char *pattern, const char *path)
{
    AUTO_JSON json_t *network = json_pack("{s:[{s:s, s:s, s:s}]}", "http_rules", "host", "a.test",
                                          "action", action, "path", pattern);
    struct error err;
    AUTO(egress_free) struct egress *policy = egress_fields_read(network, "network", &err);
    struct egress_request request = {.host = &(struct host){"a.test"},
                                     .port = 443,
                                     .encrypted = true,
                                     .method = "GET",
                                     .path = path};
    struct egress_added added;

    return egress_http_check(policy, &request, &added, &err) == 0;
}

/* A rule's path, and a request's. To deny a pattern covers at least all that to allow it would. */
static void check_rule(struct input input)
{
    AUTO_FREE char *pattern = fuzz_line(&input), *path = fuzz_text(input);
    AUTO_FREE char *as_served = tree_resolve("/", path);

    if (egress_http_valid_path(pattern)) {
        REQUIRE(!is_allowed("allow", pattern, path) || !is_allowed("deny", pattern, path));
        REQUIRE(!is_allowed("deny", pattern, pattern));
    }
    if (*path != '/' || strchr(path, '?'))
        return;
    if (text_starts(as_served, "/admin/"))
        REQUIRE(!is_allowed("deny", "/admin/*", path));
    if (is_allowed("allow", "/public/*", path))
        REQUIRE(text_starts(as_served, "/public") || strchr(path, '%'));
}

/* A Content-Disposition, and a URL's path. */
static void check_download(struct input input)
{
    AUTO_FREE char *header = fuzz_text(fuzz_until(&input, '\n')), *path = fuzz_text(input);
    char name[FETCH_NAME_SIZE];

    fetch_name_choose(header, path, name);
    REQUIRE(*name && *name != '.' && !strpbrk(name, "/\\") && text_printable(name, strlen(name)));
}

const struct fuzz_part fuzz_parts[] = {{'r', check_route},    {'f', check_file},
                                       {'a', check_archive},  {'h', check_rule},
                                       {'d', check_download}, {0}};
