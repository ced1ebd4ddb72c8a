/* What `alcove doctor` has to say about a host, in plain words. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

enum doctor_report_kind {
    DOCTOR_REPORT_OK,
    DOCTOR_REPORT_ADVICE,
    DOCTOR_REPORT_MISSING
};

struct doctor_report {
    struct buf text;
    bool has_missing;
};

#define DOCTOR_REPORT_INIT ((struct doctor_report){.text = BUF_INIT(1 << 20)})

PRINTF(3, 4)
void doctor_report_add(struct doctor_report *report, enum doctor_report_kind kind,
                       const char *format, ...);
#define doctor_report_ok(report, ...) doctor_report_add(report, DOCTOR_REPORT_OK, __VA_ARGS__)
#define doctor_report_advice(report, ...) \
    doctor_report_add(report, DOCTOR_REPORT_ADVICE, __VA_ARGS__)
#define doctor_report_missing(report, ...) \
    doctor_report_add(report, DOCTOR_REPORT_MISSING, __VA_ARGS__)

/* Adds the text of another report. */
void doctor_report_add_lines(struct doctor_report *report, const char *lines);

/* All that can be told without building a sandbox. */
void doctor_report_check_host(struct doctor_report *report, const json_t *options);
/* Reports a launch that failed, with the likely remedy. */
void doctor_report_explain_launch(struct doctor_report *report, const struct error *failure);
