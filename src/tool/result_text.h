/* Outcomes in words for a model. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/service/runs/run.h"

/* `shown` is from run_show(). Gives whether it has failed. Its previews then count as told. */
bool result_text_of_run(struct run *run, const json_t *shown, struct buf *text);
void result_text_of_artifacts(const json_t *artifacts, struct buf *text);
/* Such as "12 bytes" or "3.4 MB". */
void result_text_of_size(int64_t bytes, struct buf *text);
/* A name in JSON's quotes, so that nothing in it can pass for a line of ours. */
void result_text_of_name(const char *folder, const char *name, struct buf *text);
