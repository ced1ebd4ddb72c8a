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
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/folders.h"
#include "alcove/service/daemon/storage.h"
#include "cli/cli.h"
#include "cli/findings.h"
#include "cli/flags.h"

#define SCRATCH "doctor"
#define RUN_WAIT_MS 120000
#define WARM_WAIT_MS 300000

static const char usage[] =
    "Usage: alcove doctor [--config FILE] [--state-dir DIR]\n\n"
    "Launches a real sandbox, and says what this host lacks and how to mend it. It needs root,\n"
    "and works whether or not the daemon is running. The exit status is 0 if Alcove can serve.\n";

struct visit {
    struct findings findings;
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
static int make_scratch(struct visit *visit, const char *state_dir, struct error *err)
{
    const char *base = access(state_dir, F_OK) == 0 ? state_dir : "/run/alcove";

    visit->base = fs_make_path(base, 0755, err);
    if (visit->base < 0)
        return -1;
    if (flock(visit->base, LOCK_EX) < 0)
        return error_errno(err, "lock %s", base);
    if (fs_remove_tree(visit->base, SCRATCH, err) < 0)
        return -1;
    visit->scratch_path = mem_printf("%s/" SCRATCH, base);
    visit->scratch = fs_make_dir(visit->base, SCRATCH, 0700, err);
    return visit->scratch < 0 ? -1 : 0;
}

/* Nothing can run on it, but it shows whether the host can build a sandbox. */
static int use_empty_template(struct visit *visit, struct error *err)
{
    static const char *const folders[] = {"proc", "sys", "dev", "workspace", ".alcove"};
    char id[ID_SIZE];
    AUTO_FREE char *image = NULL, *root = NULL, *link = NULL;
    AUTO_FD int dir = -1, names = fs_make_dir(visit->scratch, "names", 0755, err);

    id_new(id);
    free(visit->template_dir);
    visit->template_dir = mem_strdup(visit->scratch_path);
    image = mem_printf("%s/images/%s", visit->scratch_path, id);
    root = mem_printf("%s/private/rootfs", image);
    link = mem_printf("../images/%s", id);
    if (names < 0 || (dir = fs_make_path(root, 0755, err)) < 0 ||
        fs_create(dir, "../../env", 0644, "", 0, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdirat(dir, folders[i], 0755) < 0)
            return error_errno(err, "make an empty template");
    if (symlinkat(link, names, doc_text(visit->config, "template")) < 0)
        return error_errno(err, "make an empty template");
    return 0;
}

static int check_template(struct visit *visit, struct error *err)
{
    const char *name = doc_text(visit->config, "template");
    AUTO_FREE char *path = mem_printf("%s/names/%s/env", visit->template_dir, name);

    if (doc_get(visit->config, "connection")) {
        findings_add(&visit->findings, FINDINGS_ADVICE,
                     "The system default runs on another host, which was not tried. Test it with "
                     "POST /v1/workspaces/default/configs/system-default/verify.");
        doc_set_text(visit->config, "type", LOCAL_TYPE);
        doc_set_text(visit->config, "template", "empty");
        return use_empty_template(visit, err);
    }
    visit->has_template = access(path, F_OK) == 0;
    if (visit->has_template) {
        findings_add(&visit->findings, FINDINGS_GOOD, "The template \"%s\" is there.", name);
        return 0;
    }
    findings_add(&visit->findings, FINDINGS_LACKING,
                 "The template \"%s\" is not in %s. Build it with `alcove template build %s`, or "
                 "add one with `alcove template import`.",
                 name, visit->template_dir, name);
    return use_empty_template(visit, err);
}

/* For output that fits in a pipe. Standard output and error both go into `output`. */
static int run(struct sandbox *sandbox, enum language_id language, const char *code,
               struct buf *output, struct error *err)
{
    struct sandbox_program program = {.language = &languages[language],
                                      .code = code,
                                      .code_length = strlen(code),
                                      .cwd = "/workspace"};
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

static void check_run(struct visit *visit, struct sandbox *sandbox)
{
    static const char script[] =
        "echo kept > /etc/doctor && echo kept > file && cat /proc/self/status /proc/self/uid_map";
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (run(sandbox, LANGUAGE_BASH, script, &output, &err) < 0)
        findings_add(&visit->findings, FINDINGS_LACKING, "A command failed in it: %s", err.detail);
    else if (!strstr(buf_text(&output), "Seccomp:\t2") || !strstr(buf_text(&output), " 65536\n"))
        findings_add(&visit->findings, FINDINGS_LACKING,
                     "A command ran without its filter or its own ids. Do not serve on this host.");
    else
        findings_add(&visit->findings, FINDINGS_GOOD,
                     "A command ran in it, filtered and with ids of its own, and wrote files.");
}

static void note_refusal(void *refused, const char *code, const char *detail)
{
    (void)code, (void)detail;
    *(bool *)refused = true;
}

/* The sandbox's policy allows nothing, so this connection goes no further than the gateway. */
static void check_network(struct visit *visit, struct sandbox *sandbox)
{
    AUTO_BUF struct buf output = BUF_INIT(65536);
    bool refused = false;
    struct error ignored; /* the reset may come before or after the connection is made */

    run(sandbox, LANGUAGE_BASH, ": < /dev/tcp/192.0.2.1/9", &output, &ignored);
    sandbox->ops->network_notices(sandbox, 0, note_refusal, &refused);
    if (refused)
        findings_add(&visit->findings, FINDINGS_GOOD, "Its connections reach the gateway.");
    else
        findings_add(&visit->findings, FINDINGS_LACKING,
                     "Its connections do not reach the gateway, so it has no network: %s",
                     buf_text(&output));
}

static void check_warm(struct visit *visit, struct sandbox *sandbox)
{
    static const char script[] = "print(b'warm.py' in open('/proc/self/cmdline', 'rb').read())";
    AUTO_FREE char *listed = mem_printf("%s/images/%s/warm", visit->template_dir, sandbox->image);
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (access(listed, F_OK) < 0)
        return;
    /* The pool has its sandbox ready once the interpreter has started, or has failed to. */
    for (int64_t end = clock_mono_ms() + WARM_WAIT_MS; clock_mono_ms() < end; clock_sleep_ms(20)) {
        AUTO_JSON json_t *status = visit->driver->ops->status(visit->driver);

        if (doc_int(status, "pool.ready") > 0)
            break;
    }
    if (run(sandbox, LANGUAGE_PYTHON, script, &output, &err) < 0)
        findings_add(&visit->findings, FINDINGS_LACKING, "Python failed in it: %s", err.detail);
    else if (text_starts(buf_text(&output), "True"))
        findings_add(&visit->findings, FINDINGS_GOOD, "Python ran from the warm interpreter.");
    else
        findings_add(&visit->findings, FINDINGS_ADVICE,
                     "Python started cold, which is slower but as safe. Unless the host is very "
                     "busy, building the template again may mend that.");
}

static void check_sandbox(struct visit *visit)
{
    struct sandbox_params order = {
        .config = visit->config, .single_run = true, .network_setting = "network"};
    struct error err;
    AUTO(sandbox_unref)
    struct sandbox *sandbox = visit->driver->ops->open(visit->driver, &order, &err);

    if (!sandbox) {
        findings_explain_launch(&visit->findings, &err);
        return;
    }
    findings_add(&visit->findings, FINDINGS_GOOD,
                 "A sandbox started, with its namespaces, disk and limits (cgroup %s).",
                 visit->launcher.cgroups);
    if (visit->has_template) {
        check_run(visit, sandbox);
        check_network(visit, sandbox);
        check_warm(visit, sandbox);
    }
    if (sandbox->ops->close(sandbox, false, &err) < 0)
        findings_add(&visit->findings, FINDINGS_LACKING, "It did not end: %s", err.detail);
}

static int examine(struct visit *visit, const json_t *options, struct error *err)
{
    if (folders_check(options, err) < 0) {
        findings_add(&visit->findings, FINDINGS_LACKING, "The daemon would not start: %s.",
                     err->detail);
        return 0;
    }
    if (make_scratch(visit, doc_text(options, "state_dir"), err) < 0 ||
        check_template(visit, err) < 0)
        return -1;
    /* This may start the program again, so nothing has been printed yet. */
    if (launcher_start(visit->scratch, visit->template_dir, &visit->launcher, err) < 0) {
        findings_explain_launch(&visit->findings, err);
        return 0;
    }
    json_object_set_new(visit->config, "network", json_pack("{s:s}", "default", "none"));
    visit->gateway = gateway_start(&(struct gateway_options){0}, err);
    if (!visit->gateway)
        return -1;
    visit->driver =
        local_start(&visit->launcher, visit->gateway, visit->has_template, visit->config, err);
    if (!visit->driver)
        return -1;
    check_sandbox(visit);
    return 0;
}

static void check_storage(struct findings *findings, const json_t *options)
{
    struct error err;
    int buckets = storage_try(options, &err);

    if (buckets < 0)
        findings_add(findings, FINDINGS_LACKING, "The object store can't be used: %s.", err.detail);
    else if (buckets)
        findings_add(findings, FINDINGS_GOOD,
                     "The object store took a file, gave it back and deleted it.");
}

static void release(struct visit *visit)
{
    struct error left_for_the_next;

    if (visit->driver)
        visit->driver->ops->shut_down(visit->driver);
    gateway_stop(visit->gateway);
    launcher_stop(&visit->launcher);
    if (visit->scratch >= 0)
        fs_remove_tree(visit->base, SCRATCH, &left_for_the_next);
    scope_close(&visit->scratch);
    scope_close(&visit->base);
    free(visit->template_dir);
    free(visit->scratch_path);
    buf_release(&visit->findings.text);
}

int cli_doctor(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *options = NULL;
    __attribute__((cleanup(release))) struct visit visit = {
        .findings = FINDINGS_INIT, .base = -1, .scratch = -1, .launcher = LAUNCHER_NONE};
    int result = flags_read(argc, argv, usage, &options, err);

    if (result <= 0)
        return result;
    visit.config = doc_get(options, "system_default");
    visit.template_dir = mem_strdup(doc_text(options, "template_dir"));
    findings_survey_host(&visit.findings, options);
    if (geteuid() == 0 && examine(&visit, options, err) < 0)
        findings_add(&visit.findings, FINDINGS_LACKING, "No sandbox was tried: %s", err->detail);
    check_storage(&visit.findings, options);
    fputs(buf_text(&visit.findings.text), stdout);
    if (visit.findings.lacking)
        return error_set(err, ERROR_UNAVAILABLE, "host_unfit",
                         "this host can't run code yet; see what is missing above");
    puts("This host can run Alcove.");
    return 0;
}
