#include "alcove/service/execution/run_show.h"

#include "alcove/service/slots/slot.h"
#include "service/runs/screen.h"
#include "service/runs/traceback.h"

#define MODEL_STDOUT_CHARS 8000
#define MODEL_STDERR_CHARS 2000

static bool is_paused(struct run *run)
{
    return run_await(run, RUN_RUNNING, 0) == RUN_RUNNING &&
           slot_is_conversation_paused(run->service, run->conversation);
}

/* This and the next are called with the run's lock held. */
static json_t *show_status(const struct run *run, bool paused)
{
    return json_pack("{s:s, s:s, s:o*}", "id", run->id, "status", run_statuses[run->status],
                     "paused", paused && run->status == RUN_RUNNING ? json_true() : NULL);
}

static json_t *add_approval(const struct run *run, json_t *shown)
{
    json_t *approval = json_copy(doc_get(run->record, "approval"));

    if (approval) {
        json_object_update(approval, run->undecided);
        json_object_set_new(shown, "approval", approval);
    }
    return shown;
}

json_t *run_show_start(struct run *run)
{
    bool paused = is_paused(run);
    LOCK(&run->lock);

    return add_approval(run, show_status(run, paused));
}

static json_t *cut_for_model(const struct run *run, const struct capture *capture, size_t stream)
{
    if (stream == 1)
        return traceback_cut(capture, MODEL_STDERR_CHARS);
    /* An operation's text is the daemon's own. */
    return capture_cut(capture, doc_get(run->request, "tool") ? CAPTURE_MAX : MODEL_STDOUT_CHARS,
                       &(bool){false});
}

json_t *run_show_screens(const struct run *run)
{
    json_t *texts = json_copy(run->screen_texts);

    for (size_t i = 0; i < RUN_STREAMS; i++) {
        struct capture shown;

        if (!run->screens[i])
            continue;
        shown = screen_show(run->screens[i]);
        texts = texts ? texts : json_object();
        json_object_set_new(texts, run_streams[i], cut_for_model(run, &shown, i));
        buf_release(&shown.text);
    }
    return texts;
}

json_t *run_show_texts(struct run *run)
{
    LOCK(&run->lock);
    json_t *texts = run_show_screens(run);

    texts = texts ? texts : json_object();
    for (size_t i = 0; i < RUN_STREAMS; i++)
        if (!doc_get(texts, run_streams[i]))
            json_object_set_new(texts, run_streams[i], cut_for_model(run, &run->output[i], i));
    return texts;
}

json_t *run_show(struct run *run, const json_t *limits, bool with_request)
{
    static const char *const most[RUN_STREAMS] = {"max_stdout_chars", "max_stderr_chars"};
    static const char *const flags[RUN_STREAMS] = {"stdout_truncated", "stderr_truncated"};
    bool paused = is_paused(run);
    LOCK(&run->lock);
    json_t *shown = show_status(run, paused);

    for (size_t i = 0; i < RUN_STREAMS; i++) {
        bool truncated;

        json_object_set_new(
            shown, run_streams[i],
            capture_cut(&run->output[i], (size_t)doc_int(limits, most[i]), &truncated));
        json_object_set_new(shown, flags[i], json_boolean(truncated || run->lacks_end));
    }
    json_object_update(shown, run->record);
    json_object_update(shown, run->cell);
    if (with_request)
        json_object_set(shown, "request", run->request);
    return add_approval(run, shown);
}
