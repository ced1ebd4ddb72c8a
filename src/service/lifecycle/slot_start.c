#include "service/lifecycle/slot_start.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/rollout.h"
#include "service/lifecycle/workdir_archive.h"
#include "service/slots/durable.h"
#include "service/slots/monitor.h"

struct start {
    struct sandbox_slot *slot;
    const struct config *config;
    const struct sandbox_row *row;
    struct sandbox *sandbox;
    bool same_disk, restored;
    char fingerprint[SHA256_HEX_SIZE];
};

static int open_sandbox(struct start *start, struct error *err)
{
    struct sandbox_slot *slot = start->slot;
    struct driver *driver = slot_service(slot)->driver;
    bool is_default = text_equal(start->config->id, CONFIG_SYSTEM_DEFAULT);
    int64_t conversation = slot_conversation(slot);
    int protected = conversation ? conversation_is_protected(slot_db(slot), conversation, err) : 0;
    struct sandbox_params params = {
        .config = start->config,
        .disk = start->row->disk,
        .image = start->row->image,
        .packages = skill_set_packages(slot_skill_set(slot), start->config),

        /* An archive may have a folder of that name, which must be there before skills make room.
         */
        .skills = start->row->archive ? NULL : doc_get(slot_skill_set(slot), "skills"),
        .single_run = !conversation,
        .conversation = conversation,
        .network_setting = is_default ? "system_default_network" : "network",
        .network_closed = protected > 0};

    if (protected < 0)
        return -1;
    slot_set_network_closed(slot, params.network_closed);
    start->sandbox = driver->ops->open(driver, &params, err);
    if (!start->sandbox && text_equal(err->code, "disk_lost")) {
        log_error("%s; its conversation gets a new one", err->detail);
        params.disk = NULL;
        start->sandbox = driver->ops->open(driver, &params, err);
    }
    start->same_disk = params.disk != NULL;
    return start->sandbox ? 0 : -1;
}

static int record(const struct start *start, int64_t delivered, struct error *err)
{
    const struct sandbox_slot *slot = start->slot;
    AUTO_JSON json_t *settings = json_copy(start->config->doc);
    int changed;

    /* These can hold secrets. With what is left, files can be reached but nothing else. */
    json_object_del(settings, "env");
    json_object_del(settings, "connection");
    json_object_set_new(settings, "network", json_pack("{s:s}", "default", "none"));
    changed = sandbox_row_start(slot_db(slot),
                                &(struct sandbox_row){.conversation = slot_conversation(slot),
                                                      .disk = start->sandbox->disk,
                                                      .image = start->sandbox->image,
                                                      .boot = slot_service(slot)->boot,
                                                      .delivered = delivered,
                                                      .settings = settings},
                                start->fingerprint, err);
    return changed == 0 ? conversation_gone(err) : changed;
}

static void describe_lost_packages(const struct sandbox *sandbox, json_t *notices)
{
    if (sandbox->packages_lost)
        notice_add(
            notices, "packages_lost",
            "The sandbox has moved to another template or host, or to other system packages. "
            "/workspace is kept; what was installed or changed outside it is gone.");
}

static void describe_losses(const struct start *start, json_t *notices)
{
    if (start->restored && start->row->disk)
        notice_add(notices, "workspace_restored",
                   "The last sandbox was lost. This is a new one with /workspace as it was last "
                   "saved, at %s. Later changes, programs that were running, and packages "
                   "installed outside /workspace are gone.",
                   start->row->archived_at);
    else if (start->restored)
        notice_add(notices, "workspace_restored",
                   "This is a new sandbox with /workspace as it was. Programs that were running, "
                   "and packages installed outside /workspace, are gone.");
    else if (!start->same_disk && start->row->image)
        notice_add(notices, "fresh_sandbox",
                   "This is a fresh sandbox: the last one was deleted. The attachments are in "
                   "/workspace/uploads again; other files and installed packages are gone.");
    describe_lost_packages(start->sandbox, notices);
}

static int take_over(struct start *start, struct error *err)
{
    const struct sandbox_row *row = start->row;
    int64_t delivered;

    start->restored = !start->same_disk && row->archive;
    if (start->restored && workdir_archive_restore(slot_service(start->slot), start->sandbox,
                                                   row->archive, start->fingerprint, err) < 0)
        return -1;
    delivered = start->same_disk ? row->delivered : start->restored ? row->archive_delivered : 0;
    slot_begin(start->slot, row, delivered);
    return slot_conversation(start->slot) ? record(start, delivered, err) : 0;
}

int slot_start(struct sandbox_slot *slot, struct config *config, const struct sandbox_row *row,
               json_t *notices, struct error *err)
{
    struct start start = {.slot = slot, .config = config, .row = row};

    if (open_sandbox(&start, err) < 0)
        return -1;
    if (take_over(&start, err) < 0) {
        sandbox_discard(start.sandbox, text_equal(start.sandbox->disk, row->disk));
        return -1;
    }
    if (row->disk && !text_equal(start.sandbox->disk, row->disk))
        wakeup_all(slot_service(slot), 0); /* the old disk is garbage now */
    describe_losses(&start, notices);
    slot_set(slot, start.sandbox, config, false);
    durable_note_change(slot);
    if (start.restored)
        monitor_accept(slot);
    return 0;
}

int slot_start_offline(struct sandbox_slot *slot, const struct config *config,
                       const struct sandbox_row *row, struct sandbox **sandbox, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();
    AUTO_JSON json_t *set = rollout_wanted(slot, config, err);
    struct service *service = slot_service(slot);
    struct sandbox_params params = {.config = config,
                                    .disk = row->disk,
                                    .image = row->image,
                                    .packages = skill_set_packages(set, config),
                                    .conversation = slot_conversation(slot),
                                    .files_only = true,
                                    .network_setting = "network",
                                    .network_closed = true};

    /* A disk may need repair, and that must not run out of space. */
    if (!set || service_check_serving(service, err) < 0 ||
        capacity_keep_reserve(service, 0, err) < 0)
        return -1;
    *sandbox = service->driver->ops->open(service->driver, &params, err);
    if (!*sandbox && !text_equal(err->code, "disk_lost"))
        return -1;
    if (!*sandbox) {
        log_error("%s; its conversation is left with what was last saved", err->detail);
        return 0;
    }
    describe_lost_packages(*sandbox, notices);
    if (slot_add_notices(slot, notices, err) < 0)
        log_warn("leave a notice: %s", err->detail);
    return 1;
}
