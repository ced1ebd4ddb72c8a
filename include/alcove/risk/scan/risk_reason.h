/* The kinds of risk, and the report that gives a reason for each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum risk_kind {
    RISK_INSTALL = 1 << 0, /* one that fetches its packages has RISK_NETWORK too */
    RISK_NETWORK = 1 << 1,
    RISK_DELETE = 1 << 2,
    RISK_WRITE = 1 << 3, /* beyond /workspace */
    RISK_UNKNOWN = 1 << 4,
    RISK_ERASE = 1 << 5, /* the whole sandbox; always with RISK_DELETE */
};

enum risk_form {
    RISK_FORM_SHELL, /* a line or a bash script */
    RISK_FORM_ARGV,
    RISK_FORM_PYTHON,
    RISK_FORM_NODE,
};

enum {
    RISK_MOST_BYTES = 4 << 20, /* longer code is not read, and is RISK_UNKNOWN */
    RISK_MOST_REASONS = 12,
    RISK_REASON_SIZE = 256,
};

struct risk_reason {
    unsigned kinds;
    char text[RISK_REASON_SIZE]; /* one line of valid UTF-8: "rm -r out: deletes /workspace/out" */
};

struct risk_report {
    unsigned kinds; /* 0 if harmless; each one that is set has a reason */
    bool more;      /* some reasons were left out */
    size_t count;
    struct risk_reason reasons[RISK_MOST_REASONS];
};

/* The first reason that has one of these kinds, or NULL. */
const char *risk_reason_for(const struct risk_report *report, unsigned kinds);
