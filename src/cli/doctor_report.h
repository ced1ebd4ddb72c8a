/* What `alcove doctor` has to say about a host, in plain words. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

enum findings_kind {
    FINDINGS_GOOD,
    FINDINGS_ADVICE,
    FINDINGS_LACKING
};

struct findings {
    struct buf text;
    bool lacking;
};

#define FINDINGS_INIT ((struct findings){.text = BUF_INIT(1 << 20)})

PRINTF(3, 4)
void findings_add(struct findings *findings, enum findings_kind kind, const char *format, ...);

/* All that can be told without building a sandbox. */
void findings_survey_host(struct findings *findings, const json_t *options);
/* Reports a launch that failed, with the likely remedy. */
void findings_explain_launch(struct findings *findings, const struct error *failure);
