/* Outcomes in words for a model. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

enum result_text_end {
    RESULT_TEXT_FINE, /* so far */
    RESULT_TEXT_FAILED
};

/* `run` is as from run_show(). */
enum result_text_end result_text_of_run(const json_t *run, struct buf *text);
void result_text_of_artifacts(const json_t *artifacts, struct buf *text);
/* Such as "12 bytes" or "3.4 MB". */
void result_text_of_size(int64_t bytes, struct buf *text);
/* A name in JSON's quotes, so that nothing in it can pass for a line of ours. */
void result_text_of_name(const char *folder, const char *name, struct buf *text);
