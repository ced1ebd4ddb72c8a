/*
 * Prometheus's text format. No label has a name that a user chose, so the series are few and fixed.
 */
#include "alcove/base/version.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/slot_list.h"
#include "api/native/native.h"

#include <string.h>

#define PAGE_MAX (64 << 10)

_Static_assert(METRICS_RUN_STATUSES == RUN_DENIED + 1, "each status of a run has a counter");

static const struct gauge {
    const char *name, *help, *path; /* in the document of GET /v1/status */
} gauges[] = {
    {"sandboxes", "Sandboxes that are running or paused.", "capacity.sandboxes.used"},
    {"sandboxes_limit", "The most that may be.", "capacity.sandboxes.limit"},
    {"memory_bytes", "Memory that sandboxes use.", "capacity.memory_bytes.used"},
    {"memory_limit_bytes", "The most that they may use.", "capacity.memory_bytes.limit"},
    {"stored_bytes", "Disks, snapshots and files.", "capacity.disk_bytes.used"},
    {"stored_limit_bytes", "The most that may be stored.", "capacity.disk_bytes.limit"},
    {"pool_ready", "Sandboxes that wait for a conversation.", "pool.ready"},
    {"pool_size", "How many the pool should have.", "pool.size"},
};

static void declare(struct buf *page, const char *name, const char *type, const char *help)
{
    buf_printf(page, "# HELP alcove_%s %s\n# TYPE alcove_%s %s\n", name, help, name, type);
}

static void add_times(struct buf *page, const char *name, const char *help,
                      const struct metrics_times *times)
{
    unsigned long long count = 0;

    declare(page, name, "histogram", help);
    for (size_t i = 0; i < METRICS_BUCKETS; i++) {
        count += times->counts[i];
        buf_printf(page, "alcove_%s_bucket{le=\"%g\"} %llu\n", name,
                   (double)metrics_bounds_ms[i] / 1000, count);
    }
    count += times->counts[METRICS_BUCKETS];
    buf_printf(page, "alcove_%s_bucket{le=\"+Inf\"} %llu\n", name, count);
    buf_printf(page, "alcove_%s_sum %.3f\n", name, (double)times->sum_ms / 1000);
    buf_printf(page, "alcove_%s_count %llu\n", name, count);
}

static void add_requests(struct buf *page, const struct metrics *metrics)
{
    static const char *const classes[METRICS_STATUS_CLASSES] = {"none", "1xx", "2xx",
                                                                "3xx",  "4xx", "5xx"};

    declare(page, "http_requests_total", "counter", "Requests that have ended, by their status.");
    for (size_t i = 0; i < METRICS_STATUS_CLASSES; i++)
        buf_printf(page, "alcove_http_requests_total{status=\"%s\"} %llu\n", classes[i],
                   (unsigned long long)metrics->replies[i]);
    add_times(page, "http_request_duration_seconds",
              "From a request's first line to its reply's end.", &metrics->request_times);
}

static void add_one(struct buf *page, const char *name, const char *type, const char *help,
                    unsigned long long value)
{
    declare(page, name, type, help);
    buf_printf(page, "alcove_%s %llu\n", name, value);
}

static void add_connections(struct buf *page, const struct metrics *metrics)
{
    add_one(page, "http_connections", "gauge", "Open connections.", metrics->connections);
    add_one(page, "http_connections_displaced_total", "counter",
            "Slow or idle connections that were closed to make room.",
            metrics->connections_displaced);
    add_one(page, "http_connections_refused_total", "counter",
            "New connections for which there was no room.", metrics->connections_refused);
    add_one(page, "http_wrong_credentials_total", "counter",
            "Requests with a wrong key, token or link.", metrics->wrong_credentials);
    if (metrics->certificate_expiry_s > 0)
        add_one(page, "tls_expiry_timestamp_seconds", "gauge", "When the certificate expires.",
                (unsigned long long)metrics->certificate_expiry_s);
}

static void add_runs(struct buf *page, struct service *service)
{
    struct run_count going = run_count(service);

    declare(page, "runs_total", "counter", "Runs that have ended, by their status.");
    for (int status = RUN_SUCCEEDED; run_statuses[status]; status++)
        buf_printf(page, "alcove_runs_total{status=\"%s\"} %llu\n", run_statuses[status],
                   (unsigned long long)service->metrics.runs[status]);
    add_times(page, "run_duration_seconds", "How long programs ran.", &service->metrics.run_times);
    declare(page, "runs_active", "gauge", "Runs that are going on.");
    buf_printf(page, "alcove_runs_active{kind=\"foreground\"} %u\n", going.foreground);
    buf_printf(page, "alcove_runs_active{kind=\"background\"} %u\n", going.background);
    buf_printf(page, "alcove_runs_active{kind=\"awaiting_approval\"} %u\n",
               going.awaiting_approval);
}

static int add_gauges(struct buf *page, struct service *service, struct error *err)
{
    AUTO_JSON json_t *status = service->driver->ops->status(service->driver);

    if (json_object_set_new(status, "capacity", slot_list_capacity(service, NULL, err)) < 0)
        return -1;
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        declare(page, gauge->name, "gauge", gauge->help);
        buf_printf(page, "alcove_%s %lld\n", gauge->name, (long long)doc_int(status, gauge->path));
    }
    return 0;
}

static int get_metrics(struct request *request, struct error *err)
{
    AUTO_BUF struct buf page = BUF_INIT(PAGE_MAX);
    char *text;

    declare(&page, "build_info", "gauge", "The version.");
    buf_puts(&page, "alcove_build_info{version=\"" ALCOVE_VERSION "\"} 1\n");
    add_requests(&page, &request->service->metrics);
    add_connections(&page, &request->service->metrics);
    add_runs(&page, request->service);
    if (add_gauges(&page, request->service, err) < 0)
        return -1;
    text = buf_take(&page);
    return reply_bytes(request, "text/plain; version=0.0.4; charset=utf-8", text, strlen(text),
                       text);
}

const struct route metrics_routes[] = {
    {"GET", "/metrics", "getMetrics", "Counters and gauges for Prometheus",
     .media = FIELD_CHOICES("text/plain"), .handler = get_metrics},
    {0},
};
