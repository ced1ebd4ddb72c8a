#include "root/doctor/doctor_versions.h"

#include <archive.h>
#include <curl/curl.h>
#include <gnu/libc-version.h>
#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <seccomp.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/utsname.h>

#include "alcove/base/embed.h"
#include "alcove/base/mem.h"

EMBED(least_versions, "etc/least-versions");

static void check(struct doctor_report *report, const char *name, const char *version,
                  bool *all_good)
{
    AUTO_FREE char *table = mem_strndup(least_versions, EMBED_SIZE(least_versions));
    AUTO_FREE char *key = mem_printf("\n%s ", name);
    char *least = strstr(table, key) + strlen(key);

    least[strcspn(least, "\n")] = '\0';
    if (strverscmp(version, least) >= 0)
        return;
    *all_good = false;
    doctor_report_add(report, DOCTOR_REPORT_MISSING, "%s %s is too old. Install %s or later.", name,
                      version, least);
}

void doctor_versions_check(struct doctor_report *report)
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
    check(report, "linux", system.release, &all_good);
    check(report, "glibc", gnu_get_libc_version(), &all_good);
    check(report, "gnutls", gnutls_check_version(NULL), &all_good);
    check(report, "jansson", jansson_version_str(), &all_good);
    check(report, "libarchive", archive_text, &all_good);
    check(report, "libcurl", curl_version_info(CURLVERSION_NOW)->version, &all_good);
    check(report, "libmicrohttpd", MHD_get_version(), &all_good);
    check(report, "libseccomp", filter_text, &all_good);
    check(report, "openssl", OpenSSL_version(OPENSSL_VERSION_STRING), &all_good);
    check(report, "sqlite3", sqlite3_libversion(), &all_good);
    if (all_good)
        doctor_report_add(report, DOCTOR_REPORT_OK, "Linux %s and the libraries are recent enough.",
                          system.release);
}
