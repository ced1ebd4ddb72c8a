#include "alcove/sandbox/local/local.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/root/template/cache.h"
#include "sandbox/guest_programs.h"
#include "sandbox/local/interpreters.h"
#include "sandbox/local/local_disks.h"
#include "sandbox/local/local_egress.h"
#include "sandbox/local/local_files.h"
#include "sandbox/local/local_layers.h"
#include "sandbox/local/local_sandbox.h"
#include "sandbox/local/local_spawn.h"
#include "sandbox/local/pool.h"

#define ABOUT_MAX 8192
#define TEMPLATE_NAME_MAX 63

/* The template's name becomes that of a folder in the cache. */
int local_check_settings(const json_t *config, struct error *err)
{
    const char *name = doc_text(config, "template");

    if (doc_get(config, "connection"))
        return error_field(err, "connection", "must be left out for the type local");
    if (!isalnum((unsigned char)*name) || strlen(name) > TEMPLATE_NAME_MAX ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-")])
        return error_field(err, "template",
                           "must be up to %d lower-case letters, digits, \".\", \"_\" and "
                           "\"-\", with a letter or digit first",
                           TEMPLATE_NAME_MAX);
    return 0;
}

static bool image_exists(const struct local *local, const char *image)
{
    AUTO_FREE char *path = image && id_valid(image) ? mem_printf("images/%s", image) : NULL;

    return path && faccessat(local->launcher->templates, path, F_OK, 0) == 0;
}

static int find_image(const struct local *local, struct spec *spec, struct error *err)
{
    AUTO_FREE char *link = mem_printf("names/%s", spec->template);
    char target[128] = "";
    const char *image;

    if (readlinkat(local->launcher->templates, link, target, sizeof(target) - 1) < 0 ||
        !(image = strrchr(target, '/')) || !image_exists(local, image + 1))
        return error_set(err, ERROR_UNAVAILABLE, "template_missing",
                         "the template \"%s\" is not on this host; an administrator can add it "
                         "with `alcove template build %s` or `alcove template import`",
                         spec->template, spec->template);
    TEXT_COPY(spec->image, image + 1);
    return 0;
}

static int read_spec(const struct local *local, const struct config *config, const char *image,
                     struct spec *spec, struct error *err)
{
    *spec = (struct spec){.limits = local_sandbox_limits_of(config)};
    TEXT_COPY(spec->template, config->template);
    /* A disk may be opened under a configuration that has since become another type. */
    if (!image_exists(local, image) && !text_equal(config->type, LOCAL_TYPE))
        TEXT_COPY(spec->template, "standard");
    if (!image_exists(local, image))
        return find_image(local, spec, err);
    TEXT_COPY(spec->image, image);
    return 0;
}

static int check_available(struct driver *driver, const struct config *config, struct error *err)
{
    char absent[ID_SIZE];
    struct spec spec;

    /* The least that a worker of the launcher can be asked to do. */
    id_new_in(local_of(driver)->id_prefix, absent);
    if (local_disks_delete(driver, absent, err) < 0)
        return -1;
    return read_spec(local_of(driver), config, NULL, &spec, err);
}

static int choose_spec(struct local *local, const struct sandbox_params *params, struct spec *spec,
                       struct error *err)
{
    const struct sandbox_packages *packages = &params->packages;

    if (!local_layers_has(&local->driver, packages->layer) || !image_exists(local, packages->image))
        return read_spec(local, params->config, params->disk ? params->image : NULL, spec, err);
    if (read_spec(local, params->config, packages->image, spec, err) < 0)
        return -1;
    if (text_equal(spec->image, packages->image))
        TEXT_COPY(spec->packages, packages->layer);
    return 0;
}

static char *about(struct driver *driver, const struct config *config)
{
    AUTO_FREE char *path = mem_printf("names/%s/about", config->template);
    AUTO_BUF struct buf text = BUF_INIT(ABOUT_MAX);
    struct error none;

    if (fs_read_file(local_of(driver)->launcher->templates, path, &text, &none) < 0)
        return NULL;
    return text_mend(buf_text(&text), text.length);
}

static unsigned find_languages(struct driver *driver, const struct config *config,
                               const char *image)
{
    struct spec spec;

    if (read_spec(local_of(driver), config, image, &spec, &(struct error){0}) < 0)
        return SANDBOX_ALL_LANGUAGES;
    return local_languages_of(local_of(driver), spec.image);
}

static json_t *templates(struct driver *driver, const struct config *unused, struct error *err)
{
    AUTO_FD int names =
        openat(local_of(driver)->launcher->templates, "names", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct cache_entry *entries = NULL;
    size_t count = 0;
    json_t *list;

    (void)unused;
    if (cache_list(&(struct cache){.path = "the cache", .names = names}, &entries, &count, err) < 0)
        return NULL;
    list = json_array();
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = about(driver, &(struct config){.template = entries[i].name});

        json_array_append_new(list,
                              json_pack("{s:s, s:s?}", "name", entries[i].name, "about", text));
    }
    return list;
}

static struct sandbox *open_sandbox(struct driver *driver, const struct sandbox_params *params,
                                    struct error *err)
{
    struct local *local = local_of(driver);
    struct local_sandbox *instance;
    struct spec spec;

    if (choose_spec(local, params, &spec, err) < 0)
        return NULL;
    instance = params->disk ? NULL : pool_take(local->pool, &spec);
    if (!instance)
        instance = local_sandbox_launch(local, &spec, params->disk, err);
    if (!instance)
        return NULL;
    instance->single_run = params->single_run;
    if (params->single_run)
        local_sandbox_make_expendable(instance);
    if (local_egress_connect(instance, params, err) < 0) {
        local_sandbox_close(&instance->sandbox, params->disk != NULL, &(struct error){0});
        local_sandbox_free(&instance->sandbox);
        return NULL;
    }
    return &instance->sandbox;
}

static json_t *status(struct driver *driver)
{
    const struct local *local = local_of(driver);

    return json_pack("{s:s, s:o}", "cgroups", local->launcher->cgroups, "pool",
                     pool_status(local->pool));
}

static void shut_down(struct driver *driver)
{
    struct local *local = local_of(driver);

    pool_stop(local->pool);
    interpreters_free(local->interpreters);
    scope_close(&local->archive_program);
    scope_close(&local->fs_helper_program);
    free(local);
}

static const struct driver_ops ops = {
    .check_available = check_available,
    .about = about,
    .languages = find_languages,
    .templates = templates,
    .open = open_sandbox,
    .status = status,
    .shut_down = shut_down,
    .copy_disk = local_disks_duplicate,
    .delete_disk = local_disks_delete,
    .has_disk = local_disks_has,
    .disk_bytes = local_disks_bytes,
    .old_disks = local_disks_list_old,
    .has_layer = local_layers_has,
    .delete_layer = local_layers_delete,
    .old_layers = local_layers_list_old,
    .save_layer = local_layers_save,
    .show_skills = local_layers_show_skills,
    .close = local_sandbox_close,
    .free = local_sandbox_free,
    .alive = local_sandbox_alive,
    .pause = local_sandbox_pause,
    .resume = local_sandbox_resume,
    .sync = local_sandbox_sync,
    .flush = local_sandbox_flush,
    .disk_stamp = local_disks_stamp,
    .sync_names = local_sandbox_sync_names,
    .keep_disk = local_disks_keep,
    .set_resources = local_sandbox_set_resources,
    .is_flushing = local_sandbox_is_flushing,
    .usage = local_sandbox_usage,
    .activity = local_sandbox_activity,
    .set_network_closed = local_egress_set_closed,
    .set_network = local_egress_set_network,
    .override_network = local_egress_override,
    .set_secrets = local_egress_set_secrets,
    .network_cursor = local_egress_cursor,
    .network_notices = local_egress_notices,
    .spawn = local_spawn_start,
    .kill = local_spawn_kill,
    .observe = local_spawn_observe,
    .signal = local_spawn_signal,
    .resize = local_spawn_resize,
    .wait = local_spawn_wait,
    .forget = local_spawn_forget,
    .kill_tagged = local_spawn_kill_tagged,
    .ports = local_ports_list,
    .connect = local_ports_connect,
    .file_open = local_files_open,
    .file_read = local_files_read,
    .file_create = local_files_create,
    .file_write = local_files_write,
    .file_commit = local_files_commit,
    .file_close = local_files_close,
    .remove = local_files_remove,
    .list = local_files_list,
    .arrange = local_files_arrange,
};

struct driver *local_start(const struct launcher *launcher, struct gateway *gateway,
                           unsigned pool_size, const struct config *usual, struct error *err)
{
    struct local *local = NEW(struct local);
    struct error missing;
    struct spec spec;

    local->driver.ops = &ops;
    local->launcher = launcher;
    local->gateway = gateway;
    local->languages.lock = (struct lock)LOCK_INIT(LOCK_LOCAL_LANGUAGES);
    id_new(local->id_prefix);
    local->interpreters = interpreters_new(local);
    local->archive_program =
        fs_sealed("archive", guest_programs_archive().bytes, guest_programs_archive().length, err);
    local->fs_helper_program = fs_sealed("filer", guest_programs_fs_helper().bytes,
                                         guest_programs_fs_helper().length, err);
    if (local->archive_program >= 0 && local->fs_helper_program >= 0)
        local->pool = pool_start(local, pool_size, err);
    if (!local->pool) {
        shut_down(&local->driver);
        return NULL;
    }
    if (!usual || !text_equal(usual->type, LOCAL_TYPE))
        return &local->driver;
    if (read_spec(local, usual, NULL, &spec, &missing) < 0)
        log_warn("%s", missing.detail);
    else
        pool_prefer(local->pool, &spec);
    return &local->driver;
}
