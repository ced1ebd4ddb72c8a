/*
 * `alcove doctor`: looks at the host, and starts a launcher the way that `serve` would. A confined
 * child then tries a sandbox and the object store, and root cleans up after it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/root/doctor/doctor_report.h"
#include "alcove/sandbox/local/local.h"
#include "root/command/command.h"
#include "root/privilege/confined_child.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

#define SCRATCH "doctor"

static const char usage[] =
    "Usage: alcove doctor [--config FILE] [--state-dir DIR]\n\n"
    "Launches a real sandbox, and says what this host lacks and how to mend it. It needs root,\n"
    "and works whether or not the daemon is running. The exit status is 0 if Alcove can serve.\n";

struct doctor {
    struct doctor_report report;
    json_t *config; /* the system default */
    char *template_dir;
    char *scratch_path;
    int base, scratch;
    bool has_template;
    struct launcher launcher;
};

/* On the state volume if there is one yet, since the disks will be there. One doctor at a time. */
static int make_scratch(struct doctor *doctor, const char *state_dir, struct error *err)
{
    const char *base = access(state_dir, F_OK) == 0 ? state_dir : "/run/alcove";

    doctor->base = fs_make_path(base, 0755, err);
    if (doctor->base < 0)
        return -1;
    if (flock(doctor->base, LOCK_EX) < 0)
        return error_errno(err, "lock %s", base);
    if (fs_remove_tree(doctor->base, SCRATCH, err) < 0)
        return -1;
    doctor->scratch_path = mem_printf("%s/" SCRATCH, base);
    doctor->scratch = fs_make_dir(doctor->base, SCRATCH, 0700, err);
    return doctor->scratch < 0 ? -1 : 0;
}

/* Nothing can run on it, but it shows whether the host can build a sandbox. */
static int use_empty_template(struct doctor *doctor, struct error *err)
{
    static const char *const folders[] = {"proc", "sys", "dev", "workspace", ".alcove"};
    char id[ID_SIZE];
    AUTO_FREE char *names_path = NULL, *root = NULL, *link = NULL;
    AUTO_FD int dir = -1, names = -1;

    id_new(id);
    free(doctor->template_dir);
    doctor->template_dir = mem_printf("%s/templates", doctor->scratch_path);
    names_path = mem_printf("%s/names", doctor->template_dir);
    root = mem_printf("%s/images/%s/private/rootfs", doctor->template_dir, id);
    link = mem_printf("../images/%s", id);
    if ((names = fs_make_path(names_path, 0755, err)) < 0 ||
        (dir = fs_make_path(root, 0755, err)) < 0 ||
        fs_create(dir, "../../env", 0644, "", 0, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdirat(dir, folders[i], 0755) < 0)
            return error_errno(err, "make an empty template");
    if (symlinkat(link, names, doc_text(doctor->config, "template")) < 0)
        return error_errno(err, "make an empty template");
    return 0;
}

static int check_template(struct doctor *doctor, struct error *err)
{
    const char *name = doc_text(doctor->config, "template");
    AUTO_FREE char *path = mem_printf("%s/names/%s/env", doctor->template_dir, name);

    if (doc_get(doctor->config, "connection")) {
        doctor_report_advice(
            &doctor->report,
            "The system default runs on another host, which was not tried. Test it with "
            "POST /v1/workspaces/default/configs/system-default/verify.");
        doc_set_text(doctor->config, "type", LOCAL_TYPE);
        doc_set_text(doctor->config, "template", "empty");
        return use_empty_template(doctor, err);
    }
    doctor->has_template = access(path, F_OK) == 0;
    if (doctor->has_template) {
        doctor_report_ok(&doctor->report, "The template \"%s\" is there.", name);
        return 0;
    }
    doctor_report_missing(
        &doctor->report,
        "The template \"%s\" is not in %s. Build it with `alcove template build %s`, or "
        "add one with `alcove template import`.",
        name, doctor->template_dir, name);
    return use_empty_template(doctor, err);
}

static void start_launcher(struct doctor *doctor, const json_t *options)
{
    struct error err;

    if (folders_check(options, &err) < 0)
        doctor_report_missing(&doctor->report, "The daemon would not start: %s.", err.detail);
    else if (make_scratch(doctor, doc_text(options, "state_dir"), &err) < 0 ||
             check_template(doctor, &err) < 0)
        doctor_report_missing(&doctor->report, "No sandbox was tried: %s", err.detail);
    /* This may start the program again, so nothing has been printed yet. */
    else if (launcher_start(&(struct launcher_params){.state_dir = doctor->scratch,
                                                      .template_dir = doctor->template_dir},
                            &doctor->launcher, &err) < 0)
        doctor_report_explain_launch(&doctor->report, &err);
}

static void run_child(struct doctor *doctor, const json_t *options)
{
    const struct launcher *launcher = &doctor->launcher;
    struct cli_doctor_params params = {.options = options, .has_template = doctor->has_template};
    struct confined_child_params child = {
        .work = cli_doctor, .context = &params, .dir = -1, .has_network = true};
    AUTO_BUF struct buf lines = BUF_INIT(doctor->report.text.limit);
    AUTO_FREE char *ca_pem = NULL;
    struct error err;

    if (launcher->pid > 0) {
        params.launcher = launcher;
        child.kept =
            *MSG_FDS(launcher->socket, launcher->disks, launcher->layers, launcher->templates);
    }
    params.try_store = config_file_read_store_ca(options, &ca_pem, &err) == 0;
    params.ca_pem = ca_pem;
    if (!params.try_store)
        doctor_report_missing(&doctor->report, "The object store can't be used: %s.", err.detail);
    if (confined_child_run(&child, &lines, &err) < 0)
        doctor_report_missing(&doctor->report, "The checks that run without root failed: %s.",
                              err.detail);
    else
        doctor_report_add_lines(&doctor->report, buf_text(&lines));
}

static void release(struct doctor *doctor)
{
    struct error left_for_the_next;

    launcher_stop(&doctor->launcher);
    if (doctor->scratch >= 0)
        fs_remove_tree(doctor->base, SCRATCH, &left_for_the_next);
    scope_close(&doctor->scratch);
    scope_close(&doctor->base);
    free(doctor->template_dir);
    free(doctor->scratch_path);
    buf_release(&doctor->report.text);
}

int command_doctor(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    __attribute__((cleanup(release))) struct doctor doctor = {
        .report = DOCTOR_REPORT_INIT, .base = -1, .scratch = -1, .launcher = LAUNCHER_NONE};
    int result = config_file_read(argc, argv, usage, &options, NULL, err);

    if (result <= 0)
        return result;
    doctor.config = doc_get(options, "system_default");
    doctor.template_dir = mem_strdup(doc_text(options, "template_dir"));
    doctor_report_check_host(&doctor.report, options);
    if (geteuid() == 0)
        start_launcher(&doctor, options);
    run_child(&doctor, options);
    fputs(buf_text(&doctor.report.text), stdout);
    if (doctor.report.has_missing)
        return error_set(err, ERROR_UNAVAILABLE, "host_unfit",
                         "this host can't run code yet; see what is missing above");
    puts("This host can run Alcove.");
    return 0;
}
