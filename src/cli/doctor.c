/* `alcove doctor`: looks at the host, and then builds a real sandbox the way that `serve` would. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/cli/cli.h"
#include "alcove/root/doctor/doctor_report.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/storage.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

#define SCRATCH "doctor"
#define RUN_WAIT_MS 120000
#define WARM_WAIT_MS 300000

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
    struct gateway *gateway;
    struct driver *driver;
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
    AUTO_FREE char *image = NULL, *root = NULL, *link = NULL;
    AUTO_FD int dir = -1, names = fs_make_dir(doctor->scratch, "names", 0755, err);

    id_new(id);
    free(doctor->template_dir);
    doctor->template_dir = mem_strdup(doctor->scratch_path);
    image = mem_printf("%s/images/%s", doctor->scratch_path, id);
    root = mem_printf("%s/private/rootfs", image);
    link = mem_printf("../images/%s", id);
    if (names < 0 || (dir = fs_make_path(root, 0755, err)) < 0 ||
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
        doctor_report_add(
            &doctor->report, DOCTOR_REPORT_ADVICE,
            "The system default runs on another host, which was not tried. Test it with "
            "POST /v1/workspaces/default/configs/system-default/verify.");
        doc_set_text(doctor->config, "type", LOCAL_TYPE);
        doc_set_text(doctor->config, "template", "empty");
        return use_empty_template(doctor, err);
    }
    doctor->has_template = access(path, F_OK) == 0;
    if (doctor->has_template) {
        doctor_report_add(&doctor->report, DOCTOR_REPORT_OK, "The template \"%s\" is there.", name);
        return 0;
    }
    doctor_report_add(
        &doctor->report, DOCTOR_REPORT_MISSING,
        "The template \"%s\" is not in %s. Build it with `alcove template build %s`, or "
        "add one with `alcove template import`.",
        name, doctor->template_dir, name);
    return use_empty_template(doctor, err);
}

/* For output that fits in a pipe. Standard output and error both go into `output`. */
static int run(struct sandbox *sandbox, enum sandbox_language language, const char *code,
               struct buf *output, struct error *err)
{
    struct sandbox_program program = {
        .language = language, .code = code, .code_length = strlen(code), .cwd = "/workspace"};
    struct sandbox_process process;
    struct sandbox_exit exit;
    struct error drained;
    int result;

    if (sandbox->ops->spawn(sandbox, &program, &process, err) < 0)
        return -1;
    poll(&(struct pollfd){.fd = process.ended, .events = POLLIN}, 1, RUN_WAIT_MS);
    result = sandbox->ops->wait(sandbox, &process, &exit, err);
    for (size_t i = 0; i < COUNT_OF(process.output); i++)
        buf_read_fd(output, process.output[i], &drained);
    sandbox->ops->forget(sandbox, &process);
    if (result == 0 && exit.code != 0)
        return error_internal(err, "it ended with status %d: %s", exit.code, buf_text(output));
    return result;
}

static void check_run(struct doctor *doctor, struct sandbox *sandbox)
{
    static const char script[] =
        "echo kept > /etc/doctor && echo kept > file && cat /proc/self/status /proc/self/uid_map";
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (run(sandbox, SANDBOX_BASH, script, &output, &err) < 0)
        doctor_report_add(&doctor->report, DOCTOR_REPORT_MISSING, "A command failed in it: %s",
                          err.detail);
    else if (!strstr(buf_text(&output), "Seccomp:\t2") || !strstr(buf_text(&output), " 65536\n"))
        doctor_report_add(
            &doctor->report, DOCTOR_REPORT_MISSING,
            "A command ran without its filter or its own ids. Do not serve on this host.");
    else
        doctor_report_add(
            &doctor->report, DOCTOR_REPORT_OK,
            "A command ran in it, filtered and with ids of its own, and wrote files.");
}

static void note_refusal(void *refused, const char *code, const char *detail)
{
    (void)code, (void)detail;
    *(bool *)refused = true;
}

/* The sandbox's policy allows nothing, so this connection goes no further than the gateway. */
static void check_network(struct doctor *doctor, struct sandbox *sandbox)
{
    AUTO_BUF struct buf output = BUF_INIT(65536);
    bool refused = false;
    struct error ignored; /* the reset may come before or after the connection is made */

    run(sandbox, SANDBOX_BASH, ": < /dev/tcp/192.0.2.1/9", &output, &ignored);
    sandbox->ops->network_notices(sandbox, 0, note_refusal, &refused);
    if (refused)
        doctor_report_add(&doctor->report, DOCTOR_REPORT_OK, "Its connections reach the gateway.");
    else
        doctor_report_add(&doctor->report, DOCTOR_REPORT_MISSING,
                          "Its connections do not reach the gateway, so it has no network: %s",
                          buf_text(&output));
}

static void check_warm(struct doctor *doctor, struct sandbox *sandbox)
{
    static const char script[] = "print(b'warm.py' in open('/proc/self/cmdline', 'rb').read())";
    AUTO_FREE char *listed = mem_printf("%s/images/%s/warm", doctor->template_dir, sandbox->image);
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (access(listed, F_OK) < 0)
        return;
    /* The pool has its sandbox ready once the interpreter has started, or has failed to. */
    for (int64_t end = clock_mono_ms() + WARM_WAIT_MS; clock_mono_ms() < end; clock_sleep_ms(20)) {
        AUTO_JSON json_t *status = doctor->driver->ops->status(doctor->driver);

        if (doc_int(status, "pool.ready") > 0)
            break;
    }
    if (run(sandbox, SANDBOX_PYTHON, script, &output, &err) < 0)
        doctor_report_add(&doctor->report, DOCTOR_REPORT_MISSING, "Python failed in it: %s",
                          err.detail);
    else if (text_starts(buf_text(&output), "True"))
        doctor_report_add(&doctor->report, DOCTOR_REPORT_OK,
                          "Python ran from the warm interpreter.");
    else
        doctor_report_add(
            &doctor->report, DOCTOR_REPORT_ADVICE,
            "Python started cold, which is slower but as safe. Unless the host is very "
            "busy, building the template again may mend that.");
}

static void check_sandbox(struct doctor *doctor)
{
    struct sandbox_params params = {
        .config = doctor->config, .single_run = true, .network_setting = "network"};
    struct error err;
    AUTO(sandbox_unref)
    struct sandbox *sandbox = doctor->driver->ops->open(doctor->driver, &params, &err);

    if (!sandbox) {
        doctor_report_explain_launch(&doctor->report, &err);
        return;
    }
    doctor_report_add(&doctor->report, DOCTOR_REPORT_OK,
                      "A sandbox started, with its namespaces, disk and limits (cgroup %s).",
                      doctor->launcher.cgroups);
    if (doctor->has_template) {
        check_run(doctor, sandbox);
        check_network(doctor, sandbox);
        check_warm(doctor, sandbox);
    }
    if (sandbox->ops->close(sandbox, false, &err) < 0)
        doctor_report_add(&doctor->report, DOCTOR_REPORT_MISSING, "It did not end: %s", err.detail);
}

static int examine(struct doctor *doctor, const json_t *options, struct error *err)
{
    if (folders_check(options, err) < 0) {
        doctor_report_add(&doctor->report, DOCTOR_REPORT_MISSING, "The daemon would not start: %s.",
                          err->detail);
        return 0;
    }
    if (make_scratch(doctor, doc_text(options, "state_dir"), err) < 0 ||
        check_template(doctor, err) < 0)
        return -1;
    /* This may start the program again, so nothing has been printed yet. */
    if (launcher_start(doctor->scratch, doctor->template_dir, &doctor->launcher, err) < 0) {
        doctor_report_explain_launch(&doctor->report, err);
        return 0;
    }
    json_object_set_new(doctor->config, "network", json_pack("{s:s}", "default", "none"));
    doctor->gateway = gateway_start(&(struct gateway_options){0}, err);
    if (!doctor->gateway)
        return -1;
    doctor->driver =
        local_start(&doctor->launcher, doctor->gateway, doctor->has_template, doctor->config, err);
    if (!doctor->driver)
        return -1;
    check_sandbox(doctor);
    return 0;
}

static void check_storage(struct doctor_report *report, const json_t *options)
{
    struct error err;
    int buckets = storage_try(options, &err);

    if (buckets < 0)
        doctor_report_add(report, DOCTOR_REPORT_MISSING, "The object store can't be used: %s.",
                          err.detail);
    else if (buckets)
        doctor_report_add(report, DOCTOR_REPORT_OK,
                          "The object store took a file, gave it back and deleted it.");
}

static void release(struct doctor *doctor)
{
    struct error left_for_the_next;

    if (doctor->driver)
        doctor->driver->ops->shut_down(doctor->driver);
    gateway_stop(doctor->gateway);
    launcher_stop(&doctor->launcher);
    if (doctor->scratch >= 0)
        fs_remove_tree(doctor->base, SCRATCH, &left_for_the_next);
    scope_close(&doctor->scratch);
    scope_close(&doctor->base);
    free(doctor->template_dir);
    free(doctor->scratch_path);
    buf_release(&doctor->report.text);
}

int cli_doctor(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    __attribute__((cleanup(release))) struct doctor doctor = {
        .report = DOCTOR_REPORT_INIT, .base = -1, .scratch = -1, .launcher = LAUNCHER_NONE};
    int result = flags_read(argc, argv, usage, &options, err);

    if (result <= 0)
        return result;
    doctor.config = doc_get(options, "system_default");
    doctor.template_dir = mem_strdup(doc_text(options, "template_dir"));
    doctor_report_check_host(&doctor.report, options);
    if (geteuid() == 0 && examine(&doctor, options, err) < 0)
        doctor_report_add(&doctor.report, DOCTOR_REPORT_MISSING, "No sandbox was tried: %s",
                          err->detail);
    check_storage(&doctor.report, options);
    fputs(buf_text(&doctor.report.text), stdout);
    if (doctor.report.has_missing)
        return error_set(err, ERROR_UNAVAILABLE, "host_unfit",
                         "this host can't run code yet; see what is missing above");
    puts("This host can run Alcove.");
    return 0;
}
