#include "alcove/skill/bundle/skill_url.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/net/url.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/skill_text.h"

#define MAX_PARTS 64
#define MAX_BRANCH_PARTS 5
#define DEFAULT_BRANCH "HEAD"

DEFINE_AUTO(char *, curl_free);

struct link {
    struct url url;
    const char *host;       /* without "www." */
    char *parts[MAX_PARTS]; /* of the path, decoded */
    size_t count;
    json_t *places;
};

/* A repository, and where in the link's parts its branch begins and its folder ends. */
struct repository {
    const char *before, *after; /* the archive's URL, around the branch */
    const char *name;
    bool in_query; /* that is where the branch goes */
    size_t first, end;
};

static void release_link(struct link *link)
{
    url_release(&link->url);
    while (link->count)
        free(link->parts[--link->count]);
    json_decref(link->places);
}
#define AUTO_LINK __attribute__((cleanup(release_link)))

/* Takes the next part, or several if it has "/". */
static bool add_parts(struct link *link, const char *text)
{
    AUTO_FREE char *copy = mem_strdup(text);

    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (link->count == MAX_PARTS || !text_printable(part, strlen(part)) ||
            text_equal(part, ".."))
            return false;
        if (*part && !text_equal(part, "."))
            link->parts[link->count++] = skill_text_compose(part);
    }
    return true;
}

static bool is(const struct link *link, size_t at, const char *word)
{
    return at < link->count && text_equal(link->parts[at], word);
}

/* With `escaped` they are fit for a URL. The caller frees the result. */
static char *join(const struct link *link, size_t first, size_t end, const char *between,
                  bool escaped)
{
    AUTO_BUF struct buf joined = BUF_INIT(4 * URL_MAX_LENGTH);

    for (size_t i = first; i < end; i++) {
        AUTO(curl_free) char *safe = curl_easy_escape(NULL, link->parts[i], 0);

        buf_printf(&joined, "%s%s", i > first ? between : "", escaped ? safe : link->parts[i]);
    }
    return buf_take(&joined);
}

static void add_place(struct link *link, const struct repository *repository, const char *branch,
                      const char *folder)
{
    json_array_append_new(link->places,
                          json_pack("{s:s++, s:s, s:s}", "url", repository->before, branch,
                                    repository->after, "top", repository->name, "folder", folder));
}

static void add_places(struct link *link, const struct repository *repository)
{
    size_t first = repository->first, shortest = is(link, first, "refs") ? 3 : 1;

    if (first >= repository->end)
        add_place(link, repository, DEFAULT_BRANCH, "");
    for (size_t split = first + shortest;
         split <= repository->end && split < first + shortest + MAX_BRANCH_PARTS; split++) {
        AUTO_FREE char *branch = join(link, first, split, repository->in_query ? "%2F" : "/", true);
        AUTO_FREE char *folder = join(link, split, repository->end, "/", false);

        add_place(link, repository, branch, folder);
    }
}

static void drop_git_ending(char *name)
{
    if (text_ends(name, ".git"))
        name[strlen(name) - strlen(".git")] = '\0';
}

/* The first two parts name the repository. */
static void add_github(struct link *link, size_t first, size_t end)
{
    AUTO_FREE char *project = NULL, *before = NULL;

    drop_git_ending(link->parts[1]);
    project = join(link, 0, 2, "/", true);
    before = mem_printf("https://github.com/%s/archive/", project);
    add_places(link, &(struct repository){before, ".zip", link->parts[1], false, first, end});
}

/* The link as it is. A lone SKILL.md has the folder before it for a name. */
static void add_direct(struct link *link)
{
    AUTO_FREE char *url = url_part(&link->url, CURLUPART_URL, 0);
    const char *last = link->count ? link->parts[link->count - 1] : "";
    const char *label =
        link->count > 1 && path_is_manifest(last) ? link->parts[link->count - 2] : NULL;

    json_array_append_new(link->places, json_pack("{s:s, s:s*}", "url", url, "label", label));
}

static bool names_archive(const struct link *link)
{
    static const char *const endings[] = {".zip", ".skill", ".tar", ".tgz",
                                          ".gz",  ".bz2",   ".xz",  ".zst"};
    const char *ending = strrchr(link->parts[link->count - 1], '.');

    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

/*
 * The part `at` says how the page shows a path. Gives where the folder ends that the link stands
 * for, or 0 if it stands for a download. The page of an archive is turned into one.
 */
static size_t end_of_folder(struct link *link, size_t at)
{
    AUTO_FREE char *path = NULL;

    if (at >= link->count || is(link, at, "tree") || is(link, at, "commit"))
        return link->count;
    if (path_is_manifest(link->parts[link->count - 1]) ||
        (is(link, at, "blob") && !names_archive(link)))
        return link->count - 1;
    if (is(link, at, "blob")) {
        text_copy(link->parts[at], sizeof("blob"), "raw");
        path = join(link, 0, link->count, "/", true);
        curl_url_set(link->url.handle, CURLUPART_PATH, path, 0);
    }
    return 0;
}

static void read_github(struct link *link)
{
    size_t end = is(link, 2, "releases") ? 0 : end_of_folder(link, 2);

    if (end)
        add_github(link, 3, end);
    else
        add_direct(link);
}

/* Groups nest, so "-" marks the end of a project's path. That also tells a company's own GitLab. */
static void read_gitlab(struct link *link, size_t dash)
{
    size_t end = end_of_folder(link, dash + 1);
    bool is_usual_port = link->url.port == (link->url.encrypted ? 443 : 80);
    AUTO_FREE char *project = NULL, *before = NULL;
    char host[HOST_LABEL_SIZE];

    if (!end) {
        add_direct(link);
        return;
    }
    drop_git_ending(link->parts[dash - 1]);
    project = join(link, 0, dash, "%2F", true);
    before =
        mem_printf("%s://%s/api/v4/projects/%s/repository/archive.zip?sha=",
                   link->url.encrypted ? "https" : "http",
                   host_label(&link->url.host, is_usual_port ? 0 : link->url.port, host), project);
    add_places(link, &(struct repository){before, "", link->parts[dash - 1], true, dash + 2, end});
}

/* Where a GitLab project's path ends, or 0 if the link is to none. */
static size_t find_gitlab_project(const struct link *link)
{
    for (size_t at = 2; at < link->count; at++)
        if (is(link, at, "-"))
            return is(link, at + 1, "tree") || is(link, at + 1, "blob") || is(link, at + 1, "raw")
                       ? at
                       : 0;
    return text_starts(link->host, "gitlab.") && link->count >= 2 && !is(link, 0, "api") &&
                   !names_archive(link) && !path_is_manifest(link->parts[link->count - 1])
               ? link->count
               : 0;
}

/* OWNER/skills/SLUG, OWNER/SLUG or skills/SLUG. */
static void read_clawhub(struct link *link)
{
    bool owned = !is(link, 0, "skills");
    AUTO(curl_free)
    char *owner = curl_easy_escape(NULL, link->parts[0] + (*link->parts[0] == '@'), 0);
    AUTO_FREE char *slug = join(link, link->count - 1, link->count, "", true);

    json_array_append_new(link->places, json_pack("{s:s+++, s:s}", "url",
                                                  "https://clawhub.ai/api/v1/download?slug=", slug,
                                                  owned ? "&ownerHandle=" : "", owned ? owner : "",
                                                  "label", link->parts[link->count - 1]));
}

/* OWNER/REPOSITORY/SKILL, of GitHub. */
static void read_skills_sh(struct link *link)
{
    add_github(link, 0, 0);
    if (link->count > 2)
        doc_set_text(json_array_get(link->places, 0), "skill", link->parts[2]);
}

static bool is_clawhub(const struct link *link)
{
    return text_equal(link->host, "clawhub.ai") || text_equal(link->host, "clawhub.com") ||
           text_equal(link->host, "clawdhub.com");
}

/* Adds no place for a page of a known site that is not one of a skill. */
static void find_places(struct link *link)
{
    size_t project = find_gitlab_project(link);

    if (text_equal(link->host, "github.com")) {
        if (link->count >= 2)
            read_github(link);
    } else if (text_equal(link->host, "skills.sh")) {
        if (link->count >= 2 && link->count <= 3 && !is(link, 0, "site"))
            read_skills_sh(link);
    } else if (is_clawhub(link) && !is(link, 0, "api")) {
        if (link->count == 3 ? is(link, 1, "skills") : link->count == 2)
            read_clawhub(link);
    } else if (text_equal(link->host, "raw.githubusercontent.com") && link->count > 3 &&
               path_is_manifest(link->parts[link->count - 1])) {
        add_github(link, 2, link->count - 1);
    } else if (project) {
        read_gitlab(link, project);
    } else {
        add_direct(link);
    }
}

/* People also paste `github.com/a/b` and `git@github.com:a/b.git`. */
static char *with_scheme(const char *given)
{
    AUTO_FREE char *text = skill_text_trim(given, strlen(given));
    char *colon = strchr(text, ':');

    if (strstr(text, "://"))
        return TAKE(text);
    if (!text_starts(text, "git@") || !colon)
        return mem_printf("https://%s", text);
    *colon = '/';
    return mem_printf("https://%s", text + strlen("git@"));
}

static int parse(struct link *link, const char *given, struct error *err)
{
    AUTO_FREE char *text = with_scheme(given), *path = NULL;

    if (!url_parse(text, &link->url))
        return error_field(err, "url", "url must be an http or https link");
    link->host =
        link->url.host.text + (text_starts(link->url.host.text, "www.") ? strlen("www.") : 0);
    path = url_part(&link->url, CURLUPART_PATH, CURLU_URLDECODE);
    if (!path || !add_parts(link, path))
        return error_field(
            err, "url", "url must have a path of printable text, in at most %d parts", MAX_PARTS);
    return 0;
}

static json_t *label_of(const struct link *link)
{
    static const CURLUPart left_out[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                         CURLUPART_FRAGMENT};
    AUTO(url_release) struct url *bare = &(struct url){.handle = curl_url_dup(link->url.handle)};
    AUTO_FREE char *text = NULL;

    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        curl_url_set(bare->handle, left_out[i], NULL, 0);
    text = url_part(bare, CURLUPART_URL, 0);
    return doc_string(text);
}

json_t *skill_url_read(const char *given, struct error *err)
{
    AUTO_LINK struct link link = {.places = json_array()};
    AUTO_JSON json_t *label = NULL;

    if (parse(&link, given, err) < 0)
        return NULL;
    label = label_of(&link);
    find_places(&link);
    if (json_array_size(link.places))
        return json_pack("{s:O, s:b, s:O}", "label", label, "registry", is_clawhub(&link), "places",
                         link.places);
    return error_null(
        error_field(err, "url",
                    "url is a page of %s from which no skill can be fetched; link to the skill's "
                    "repository, its folder or an archive",
                    link.host));
}

/* Its own `archiveUrl` is not followed: the commit says all, and is what the registry looked at. */
json_t *skill_url_read_handoff(const json_t *handoff, struct error *err)
{
    const char *repository = doc_text(handoff, "repo"), *commit = doc_text(handoff, "commit");
    const char *path = doc_text(handoff, "path");
    AUTO_LINK struct link link = {.places = json_array()};

    if (!repository || !commit || !add_parts(&link, repository) || link.count != 2 ||
        !add_parts(&link, commit) || link.count != 3 || !add_parts(&link, path ? path : ""))
        return error_null(error_set(err, ERROR_UPSTREAM, "no_skill",
                                    "the registry gave neither an archive nor a commit on GitHub"));
    add_github(&link, 2, link.count - path_is_manifest(link.parts[link.count - 1]));
    return json_pack("[O]", json_array_get(link.places, 0));
}
