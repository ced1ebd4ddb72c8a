#include "alcove/root/doctor/doctor_report.h"
#include "alcove/base/embed.h"

#include <archive.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <seccomp.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define ENOUGH_INOTIFY 1024
#define MISSING_LABEL "MISSING"

/* By what the launcher was doing when it failed. The first match is given. */
static const struct {
    const char *step, *remedy;
} remedies[] = {
    {"user namespace",
     "Allow user namespaces: set the sysctl user.max_user_namespaces above 0, and "
     "in a container allow nested ones."},
    {"take the id", "Alcove uses the user and group ids from 1879048192 up, so it can't run inside "
                    "a user namespace that lacks them, as in a rootless container."},
    {"namespace", "The daemon needs root's full privileges. In a container, start it with "
                  "--privileged."},
    {"network rules", "Load the modules with `modprobe -a nf_tables nft_tproxy`."},
    {"loop", "Load the loop module with `modprobe loop`. In a container, bind the host's /dev."},
    {"system overlay", "Load the overlay module with `modprobe overlay`."},
    {"system ext4", "Load the ext4 module with `modprobe ext4`."},
    {"id-mapped", "Move the template cache (template_dir) to such a file system."},
    {"cgroup", "Alcove makes its cgroups beneath its own, which must be writable."},
    {"mount proc", "Something hides parts of /proc, as ProtectKernelTunables= and containers do."},
};

void doctor_report_add(struct doctor_report *report, enum doctor_report_kind kind,
                       const char *format, ...)
{
    static const char *const labels[] = {[DOCTOR_REPORT_OK] = "ok",
                                         [DOCTOR_REPORT_ADVICE] = "advice",
                                         [DOCTOR_REPORT_MISSING] = MISSING_LABEL};
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    buf_printf(&report->text, "%-8s %s\n", labels[kind], line);
    report->has_missing |= kind == DOCTOR_REPORT_MISSING;
}

void doctor_report_add_lines(struct doctor_report *report, const char *lines)
{
    buf_puts(&report->text, lines);
    report->has_missing |= text_starts(lines, MISSING_LABEL) || strstr(lines, "\n" MISSING_LABEL);
}

void doctor_report_explain_launch(struct doctor_report *report, const struct error *failure)
{
    const char *remedy = "";

    for (size_t i = 0; i < COUNT_OF(remedies) && !*remedy; i++)
        if (strstr(failure->detail, remedies[i].step))
            remedy = remedies[i].remedy;
    doctor_report_missing(report, "A sandbox could not be built: %s. %s", failure->detail, remedy);
}

EMBED(least_versions, "etc/least-versions");

static void check_version(struct doctor_report *report, const char *name, const char *version,
                          bool *all_good)
{
    AUTO_FREE char *table = mem_strndup(least_versions, EMBED_SIZE(least_versions));
    AUTO_FREE char *key = mem_printf("\n%s ", name);
    char *least = strstr(table, key) + strlen(key);

    least[strcspn(least, "\n")] = '\0';
    if (strverscmp(version, least) >= 0)
        return;
    *all_good = false;
    doctor_report_missing(report, "%s %s is too old. Install %s or later.", name, version, least);
}

/* Compares the kernel, and the libraries that are loaded, with etc/least-versions. */
static void check_versions(struct doctor_report *report)
{
    const struct scmp_version *filter = seccomp_version();
    const int archive = archive_version_number();
    AUTO_FREE char *filter_text =
        mem_printf("%u.%u.%u", filter->major, filter->minor, filter->micro);
    AUTO_FREE char *archive_text =
        mem_printf("%d.%d.%d", archive / 1000000, archive / 1000 % 1000, archive % 1000);
    struct utsname system = {0};
    bool all_good = true;

    uname(&system);
    check_version(report, "linux", system.release, &all_good);
    check_version(report, "glibc", gnu_get_libc_version(), &all_good);
    check_version(report, "gnutls", gnutls_check_version(NULL), &all_good);
    check_version(report, "jansson", jansson_version_str(), &all_good);
    check_version(report, "libarchive", archive_text, &all_good);
    check_version(report, "libcurl", curl_version_info(CURLVERSION_NOW)->version, &all_good);
    check_version(report, "libmicrohttpd", MHD_get_version(), &all_good);
    check_version(report, "libseccomp", filter_text, &all_good);
    check_version(report, "openssl", OpenSSL_version(OPENSSL_VERSION_STRING), &all_good);
    check_version(report, "sqlite3", sqlite3_libversion(), &all_good);
    if (all_good)
        doctor_report_ok(report, "Linux %s and the libraries are recent enough.", system.release);
}

/* -1 if the kernel has no such setting. */
static long read_setting(const char *name)
{
    AUTO_FREE char *path = mem_printf("/proc/sys/%s", name);
    AUTO_BUF struct buf value = BUF_INIT(64);
    struct error absent;

    return fs_read_file(AT_FDCWD, path, &value, &absent) < 0 ? -1
                                                             : strtol(buf_text(&value), NULL, 10);
}

static void check_kernel(struct doctor_report *report)
{
    if (read_setting("user/max_user_namespaces") <= 0)
        doctor_report_missing(report, "User namespaces are turned off. Turn them on with "
                                      "`sysctl user.max_user_namespaces=65536`.");
    if (read_setting("vm/memfd_noexec") == 2)
        doctor_report_missing(
            report, "Programs may not run from memory here, as the launcher and init do. Allow "
                    "that with `sysctl vm.memfd_noexec=1`.");
    if (read_setting("fs/inotify/max_user_instances") < ENOUGH_INOTIFY)
        doctor_report_advice(
            report,
            "All sandboxes share %ld file watchers. For many that watch files, raise that "
            "with `sysctl fs.inotify.max_user_instances=8192`.",
            read_setting("fs/inotify/max_user_instances"));
    if (read_setting("fs/suid_dumpable") == 1)
        doctor_report_advice(
            report, "Processes that give root up can be traced here, which weakens a sandbox "
                    "while it is built. Turn that off with `sysctl fs.suid_dumpable=0`.");
}

static void check_tools(struct doctor_report *report)
{
    if (access("/sbin/mke2fs", X_OK) < 0 || access("/sbin/e2fsck", X_OK) < 0 ||
        access("/sbin/resize2fs", X_OK) < 0 || access("/sbin/tune2fs", X_OK) < 0)
        doctor_report_missing(
            report, "Its programs make, check and grow the sandboxes' disks. Install them with "
                    "`apt-get install e2fsprogs`.");
    if (access("/dev/loop-control", F_OK) < 0)
        doctor_report_missing(
            report, "There are no loop devices for the sandboxes' disks. Run `modprobe loop`.");
}

static void check_space(struct doctor_report *report, const json_t *options)
{
    const char *path = doc_text(options, "state_dir");
    int64_t reserve_mb = doc_int(options, "capacity.reserve_mb");
    struct statvfs volume;

    if (statvfs(path, &volume) == 0 &&
        (int64_t)(volume.f_bavail * volume.f_frsize >> 20) < reserve_mb)
        doctor_report_missing(report,
                              "%s has less free space than the %ld MB that are kept in reserve "
                              "(capacity.reserve_mb). Free some, or choose another state_dir.",
                              path, (long)reserve_mb);
}

void doctor_report_check_host(struct doctor_report *report, const json_t *options)
{
    if (geteuid() != 0)
        doctor_report_missing(
            report, "Only root can build sandboxes. Run this, and the daemon, with sudo.");
    check_versions(report);
    check_kernel(report);
    check_tools(report);
    check_space(report, options);
}
