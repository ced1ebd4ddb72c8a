#include "alcove/service/files/image_scaler.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#include "alcove/base/embed.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/tenancy/config.h"
#include "service/catalog/build_config.h"
#include "service/lifecycle/lifecycle.h"

EMBED(scale_program, "src/guest/image/scale.py");

#define SOURCE_MAX_MB 256
#define LONGEST_S 30
#define STOP_CHECK_MS 100
#define FACTS_MAX 1024
#define NOT_FOUND_STATUS 127
#define IN(name) FIELD_IN(image_scaler_result, name)

static const struct field fact_fields[] = {
    FIELD("failure", ENUM, "Why there is no picture.", .flags = FIELD_OPTIONAL,
          .choices = FIELD_CHOICES("no_decoder", "no_memory", "no_such_page", "undecodable")),
    FIELD("width", INT, "", IN(width), .fallback = "0"),
    FIELD("height", INT, "", IN(height), .fallback = "0"),
    FIELD("pages", INT, "", IN(pages), .fallback = "1"),
    FIELD("is_drawn", BOOL, "", IN(is_drawn), .fallback = "false"),
    FIELD("is_turned", BOOL, "", IN(is_turned), .fallback = "false"),
    FIELD_END,
};

static int refuse_template(const struct image_scaler *scaler, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, IMAGE_SCALER_UNABLE,
                     "the template \"%s\" has nothing to scale or convert it with (that takes "
                     "Python and Pillow, with poppler for a PDF and WeasyPrint for an SVG)",
                     scaler->config->template);
}

static int refuse_memory(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, IMAGE_SCALER_UNABLE,
                     "decoding it takes more memory than the sandbox has");
}

static int start(struct image_scaler *scaler, struct error *err)
{
    struct driver *driver = scaler->service->driver;
    AUTO_JSON json_t *no_skills = json_object();
    AUTO_CONFIG struct config *closed = NULL, *config = NULL;

    if (!(driver->ops->languages(driver, scaler->config, NULL) & 1U << LANGUAGE_PYTHON))
        return refuse_template(scaler, err);
    if (!(closed = build_config_make(scaler->config, NULL, no_skills, err)) ||
        !(config =
              config_with(closed, "resources", json_incref(scaler->config->resources.doc), err)))
        return -1;
    return lease_take(scaler->service, scaler->workspace, 0, config, LEASE_FILES, &scaler->lease,
                      err);
}

void image_scaler_release(struct image_scaler *scaler)
{
    if (scaler->lease.slot) {
        SLOT_LOCK(scaler->lease.slot);

        lifecycle_end(scaler->lease.slot, false);
    }
    lease_release(&scaler->lease);
}

static int write_piece(void *data, const void *bytes, size_t length, struct error *err)
{
    struct sandbox_file *file = data;

    return file->sandbox->ops->file_write(file, bytes, length, err);
}

static int put_source(struct image_scaler *scaler, const struct image_scaler_request *request,
                      struct error *err)
{
    struct sandbox *sandbox = scaler->lease.sandbox;
    AUTO(sandbox_file_close) struct sandbox_file *file = NULL;

    if (make_room(scaler->service, scaler->workspace, (int64_t)request->file.size, err) < 0 ||
        !(file = sandbox->ops->file_create(sandbox, err)) ||
        secret_search_copy(request->file, request->mask, write_piece, file, err) < 0)
        return -1;
    return sandbox->ops->file_commit(file, "source", err);
}

static int await_end(struct image_scaler *scaler, struct sandbox_process *process,
                     struct sandbox_exit *exit, struct error *err)
{
    int64_t deadline = clock_mono_ms() + INT64_C(1000) * LONGEST_S;

    while (poll(&(struct pollfd){process->ended, POLLIN, 0}, 1, STOP_CHECK_MS) <= 0) {
        if (service_check_serving(scaler->service, err) < 0)
            return -1;
        if (clock_mono_ms() > deadline)
            return error_set(err, ERROR_CONFLICT, IMAGE_SCALER_UNABLE,
                             "decoding took more than %d s", LONGEST_S);
    }
    return scaler->lease.sandbox->ops->wait(scaler->lease.sandbox, process, exit, err);
}

static int run(struct image_scaler *scaler, const struct image_scaler_request *request,
               size_t most_bytes, struct sandbox_exit *exit, struct error *err)
{
    struct sandbox *sandbox = scaler->lease.sandbox;
    AUTO_JSON json_t *arguments =
        json_pack("[o, o, o]", json_sprintf("%" PRId64, request->page),
                  json_sprintf("%u", request->most_pixels), json_sprintf("%zu", most_bytes));
    struct sandbox_program program = {.language = &languages[LANGUAGE_PYTHON],
                                      .code = scale_program,
                                      .code_length = EMBED_SIZE(scale_program),
                                      .arguments = arguments,
                                      .cwd = "/workspace"};
    struct sandbox_process process;
    int result;

    if (sandbox->ops->spawn(sandbox, &program, &process, err) < 0)
        return -1;
    result = await_end(scaler, &process, exit, err);
    sandbox->ops->forget(sandbox, &process);
    return result;
}

static int fetch(struct sandbox *sandbox, const char *path, struct buf *bytes, struct error *err)
{
    AUTO(sandbox_file_close) struct sandbox_file *file = NULL;
    struct sandbox_entry entry;
    char chunk[16384];
    ssize_t got = 0;

    if (sandbox->ops->file_open(sandbox, path, &entry, &file, err) < 0)
        return -1;
    while (file && (got = sandbox->ops->file_read(file, chunk, sizeof(chunk), err)) > 0)
        if (buf_append(bytes, chunk, (size_t)got) < 0)
            return error_set(err, ERROR_CONFLICT, IMAGE_SCALER_UNABLE, "its decoder went wrong");
    return (int)got;
}

static int explain(const struct image_scaler *scaler, const char *failure, int64_t pages,
                   struct error *err)
{
    if (text_equal(failure, "no_decoder"))
        return refuse_template(scaler, err);
    if (text_equal(failure, "no_memory"))
        return refuse_memory(err);
    if (text_equal(failure, "no_such_page"))
        return error_field(err, "page", "the file has only %" PRId64 " page%s", pages,
                           pages == 1 ? "" : "s");
    return error_set(err, ERROR_CONFLICT, "not_an_image",
                     "this is damaged, or no image or PDF that the template can decode");
}

static int take_result(struct image_scaler *scaler, struct image_scaler_result *result,
                       struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(FACTS_MAX);
    AUTO_JSON json_t *parsed = NULL, *facts = NULL;

    if (fetch(scaler->lease.sandbox, "result.json", &text, err) < 0 ||
        !(parsed = doc_parse(buf_text(&text), text.length, err)) ||
        !(facts = field_complete(fact_fields, FIELD_PUT, parsed, err)) ||
        field_bind(fact_fields, facts, result, err) < 0)
        return error_wrap(err, "read what the image's decoder found");
    if (doc_text(facts, "failure"))
        return explain(scaler, doc_text(facts, "failure"), result->pages, err);
    return fetch(scaler->lease.sandbox, "scaled", &result->bytes, err);
}

static int give_up(struct image_scaler *scaler, const struct error *err)
{
    scaler->lasting = *err;
    return -1;
}

int image_scaler_scale(struct image_scaler *scaler, const struct image_scaler_request *request,
                       struct image_scaler_result *result, struct error *err)
{
    struct sandbox_exit exit;

    if (request->file.size > (uint64_t)SOURCE_MAX_MB << 20)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the file has more than %d MB",
                         SOURCE_MAX_MB);
    if (*scaler->lasting.code) {
        *err = scaler->lasting;
        return -1;
    }
    if (!scaler->lease.slot && start(scaler, err) < 0)
        return give_up(scaler, err);
    if (put_source(scaler, request, err) < 0)
        return -1;
    if (run(scaler, request, result->bytes.limit, &exit, err) < 0)
        return give_up(scaler, err);
    if (exit.code == 0)
        return take_result(scaler, result, err);
    if (exit.code == NOT_FOUND_STATUS)
        return refuse_template(scaler, err);
    return exit.signal == SIGKILL ? refuse_memory(err) : explain(scaler, NULL, 0, err);
}
