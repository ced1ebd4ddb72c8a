/* The part of `alcove doctor` that is not root's: it tries a real sandbox, and the object store. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/cli/cli.h"
#include "alcove/root/doctor/doctor_report.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/storage.h"
#include "alcove/service/tenancy/config.h"

#define RUN_WAIT_MS 120000
#define WARM_WAIT_MS 300000

struct doctor {
    const struct cli_doctor_params *params;
    struct doctor_report report;
    struct config *config; /* the system default, with no network */
    struct driver *driver;
};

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

static void check_run(struct doctor *doctor, struct sandbox *sandbox)
{
    static const char script[] =
        "echo kept > /etc/doctor && echo kept > file && cat /proc/self/status /proc/self/uid_map";
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (run(sandbox, LANGUAGE_BASH, script, &output, &err) < 0)
        doctor_report_missing(&doctor->report, "A command failed in it: %s", err.detail);
    else if (!strstr(buf_text(&output), "Seccomp:\t2") || !strstr(buf_text(&output), " 65536\n"))
        doctor_report_missing(
            &doctor->report,
            "A command ran without its filter or its own ids. Do not serve on this host.");
    else
        doctor_report_ok(&doctor->report,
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

    run(sandbox, LANGUAGE_BASH, ": < /dev/tcp/192.0.2.1/9", &output, &ignored);
    sandbox->ops->network_notices(sandbox, 0, note_refusal, &refused);
    if (refused)
        doctor_report_ok(&doctor->report, "Its connections reach the gateway.");
    else
        doctor_report_missing(&doctor->report,
                              "Its connections do not reach the gateway, so it has no network: %s",
                              buf_text(&output));
}

static void check_warm(struct doctor *doctor, struct sandbox *sandbox)
{
    static const char script[] = "print(b'warm.py' in open('/proc/self/cmdline', 'rb').read())";
    AUTO_FREE char *listed = mem_printf("images/%s/warm", sandbox->image);
    AUTO_BUF struct buf output = BUF_INIT(65536);
    struct error err;

    if (faccessat(doctor->params->launcher->templates, listed, F_OK, 0) < 0)
        return;
    /* The pool has its sandbox ready once the interpreter has started, or has failed to. */
    for (int64_t end = clock_mono_ms() + WARM_WAIT_MS; clock_mono_ms() < end; clock_sleep_ms(20)) {
        AUTO_JSON json_t *status = doctor->driver->ops->status(doctor->driver);

        if (doc_int(status, "pool.ready") > 0)
            break;
    }
    if (run(sandbox, LANGUAGE_PYTHON, script, &output, &err) < 0)
        doctor_report_missing(&doctor->report, "Python failed in it: %s", err.detail);
    else if (text_starts(buf_text(&output), "True"))
        doctor_report_ok(&doctor->report, "Python ran from the warm interpreter.");
    else
        doctor_report_advice(
            &doctor->report,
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
    doctor_report_ok(&doctor->report,
                     "A sandbox started, with its namespaces, disk and limits (cgroup %s).",
                     doctor->params->launcher->cgroups);
    if (doctor->params->has_template) {
        check_run(doctor, sandbox);
        check_network(doctor, sandbox);
        check_warm(doctor, sandbox);
    }
    if (sandbox->ops->close(sandbox, false, &err) < 0)
        doctor_report_missing(&doctor->report, "It did not end: %s", err.detail);
}

static int try_driver(struct doctor *doctor, struct error *err)
{
    AUTO_JSON json_t *settings = json_copy(doc_get(doctor->params->options, "system_default"));
    AUTO_CONFIG struct config *config = NULL;
    struct gateway *gateway;

    json_object_set_new(settings, "network", json_pack("{s:s}", "default", "none"));
    doctor->config = config = config_from_settings(settings, err);
    gateway = config ? gateway_start(&(struct gateway_options){0}, err) : NULL;

    if (!gateway)
        return -1;

    doctor->driver = local_start(doctor->params->launcher, gateway, doctor->params->has_template,
                                 doctor->config, err);
    if (doctor->driver) {
        check_sandbox(doctor);
        doctor->driver->ops->shut_down(doctor->driver);
    }
    gateway_stop(gateway);
    return doctor->driver ? 0 : -1;
}

static void check_storage(struct doctor_report *report, const struct cli_doctor_params *params)
{
    struct error err;
    int buckets = storage_try(params->options, params->ca_pem, &err);

    if (buckets < 0)
        doctor_report_missing(report, "The object store can't be used: %s.", err.detail);
    else if (buckets)
        doctor_report_ok(report, "The object store took a file, gave it back and deleted it.");
}

int cli_doctor(const void *params, struct error *err)
{
    struct doctor doctor = {.params = params, .report = DOCTOR_REPORT_INIT};

    if (doctor.params->launcher && try_driver(&doctor, err) < 0)
        doctor_report_missing(&doctor.report, "No sandbox was tried: %s", err->detail);
    if (doctor.params->try_store)
        check_storage(&doctor.report, doctor.params);
    fputs(buf_text(&doctor.report.text), stdout);
    buf_release(&doctor.report.text);
    return 0;
}
