/*
 * What a run would do, judged from its text alone; docs/commands.md has the rules. This guards
 * against mistakes and is no boundary. Pure and thread-safe.
 */
#pragma once

#include "alcove/mask/mask.h"
#include "alcove/risk/scan/risk_reason.h"

/* Lists end with NULL, and any pointer may be NULL. */
struct risk_run {
    enum risk_form form;
    const char *code; /* unused by RISK_FORM_ARGV */
    const char *const *argv;
    const char *const *args; /* the code's arguments, or more words after argv */
    const char *const *env;  /* NAME=value. Leave secrets out: a reason may quote a value. */
    const char *input;       /* stdin */
    const char *cwd;         /* absolute or relative to /workspace, which is the default */
    const struct mask *mask; /* for what reasons quote */
};

void risk_classify(const struct risk_run *run, struct risk_report *report);
