/* Outcomes in words for a model. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

enum story_end {
    STORY_FINE, /* so far */
    STORY_FAILED
};

/* `run` is as from run_show(). */
enum story_end story_of_run(const json_t *run, struct buf *text);
void story_of_artifacts(const json_t *artifacts, struct buf *text);
/* Such as "12 bytes" or "3.4 MB". */
void story_of_size(int64_t bytes, struct buf *text);
/* A name in JSON's quotes, so that nothing in it can pass for a line of ours. */
void story_of_name(const char *folder, const char *name, struct buf *text);
