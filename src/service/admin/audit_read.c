#include "alcove/service/admin/audit_read.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/caller.h"

#define DAY_MS 86400000
#define MAX_ARGUMENTS 24
/* Reading this many scattered records takes about as long as scanning an index of a million. */
#define PROBE_LIMIT 20000

static const char *const kinds[] = {"command", "change", "file", NULL};
static const char *const decisions[] = {"approve", "deny", NULL};
static const char *const outcomes[] = {
    "running",   "succeeded",   "failed", "timed_out", "out_of_memory",
    "cancelled", "interrupted", "denied", "refused",   NULL,
};

static const struct field artifact_fields[] = {
    FIELD("id", STRING, "The artifact's id."),
    FIELD("name", STRING, "Its name."),
    FIELD("size", INT, "Its size in bytes."),
    FIELD_END,
};

#define COLUMN(name, kind, ...) FIELD(name, kind, __VA_ARGS__, .flags = FIELD_NULLABLE)

/* Each is a column of the table. Exports have them in this order, so new ones go last. */
const struct field audit_read_record_fields[] = {
    FIELD("id", INT, "Rises from record to record."),
    FIELD("created_at", TIME, "When it was asked for."),
    FIELD("kind", ENUM, "A command, an administrative change, or a call on files.",
          .choices = kinds),
    FIELD("outcome", ENUM, "How it ended.", .choices = outcomes),
    COLUMN("workspace", ID, "Where; null for a change to the whole company."),
    COLUMN("user", ID, "On whose behalf."),
    COLUMN("channel", STRING, "From where."),
    COLUMN(
        "key", STRING,
        "The id of the key that was used; null for root on the host, and for a refused sign-in."),
    COLUMN("role", ENUM, "That key's role.", .choices = caller_roles),
    COLUMN("conversation", ID, "Where it happened; null for a one-shot run."),
    COLUMN("turn", ID, "Its turn."),
    COLUMN("run", STRING, "Its run."),
    COLUMN("agent", ID, "Its agent."),
    COLUMN("config", ID, "Its configuration."),
    COLUMN("interface", STRING, "The interface that it came through."),
    COLUMN("command", STRING, "Its first 200 characters."),
    COLUMN("refusal", STRING, "The code of what kept it from starting."),
    COLUMN("exit_code", INT, "Its exit code, if it exited."),
    COLUMN("duration_ms", INT, "How long it ran."),
    COLUMN("artifacts", LIST, "The files that it gave.",
           .item = FIELD_ITEM(OBJECT, .fields = artifact_fields)),
    COLUMN("decision", ENUM, "The answer, where approval was asked for.", .choices = decisions),
    COLUMN("approver", STRING, "Who gave it; null if the time ran out."),
    COLUMN("action", STRING, "What was done, such as `config.update` or `file.write`."),
    COLUMN("target", STRING, "The id or path of what it was done to."),
    COLUMN("changes", ANY, "What differs, by field. Private values are left out."),
    FIELD_END_AS("AuditRecord"),
};

static const struct field column_filters[] = {
    FIELD("kind", ENUM, "Only those of this kind.", .choices = kinds),
    FIELD("outcome", ENUM, "Only those that ended so.", .choices = outcomes),
    FIELD("user", ID, "Only this user's."),
    FIELD("conversation", ID, "Only this conversation's."),
    FIELD("run", ID, "Only this run's."),
    FIELD("agent", ID, "Only this agent's."),
    FIELD("config", ID, "Only commands on this configuration."),
    FIELD("channel", STRING, "Only those from this channel.", .check = caller_check_channel),
    FIELD("key", ID, "Only those made with the key that has this id."),
    FIELD("action", ID, "Only those with this action, such as `key.create`."),
    FIELD_END,
};

const struct field audit_read_filter_fields[] = {
    FIELD_INCLUDE(column_filters),
    FIELD("since", TIME, "Only those from this time on."),
    FIELD("until", TIME, "Only those before this time."),
    FIELD_END,
};

const struct field audit_read_usage_fields[] = {
    FIELD("workspace", ID, "The workspace."),
    COLUMN("user", ID, "The user; null for calls that named none, and in totals by workspace."),
    FIELD("runs", INT, "The commands that ran and have ended."),
    FIELD("refused", INT, "The commands that were refused or denied."),
    FIELD("duration_ms", INT, "How long they ran in all."),
    FIELD_END_AS("Usage"),
};

const struct field audit_read_usage_filter_fields[] = {
    FIELD("by", ENUM, "One total for each user of a workspace, or for each workspace.",
          .choices = FIELD_CHOICES("user", "workspace"), .fallback = "\"user\""),
    FIELD("since", TIME, "From the start of the day (UTC) that holds this time."),
    FIELD("until", TIME, "To the first midnight (UTC) at or after this time."),
    FIELD_END,
};

static bool asks_for_actions(const json_t *filter)
{
    const char *kind = doc_text(filter, "kind");

    return doc_get(filter, "action") || (kind && !text_equal(kind, "command"));
}

/* Each has the index audit_by_NAME, in order of time. Those that usually narrow most come first. */
static const char *const indexed[] = {"run", "conversation", "user",   "agent",   "action",
                                      "key", "outcome",      "config", "channel", "workspace"};

/* How many records the filter leaves of one index, counted up to `most`. */
static int probe(struct db *db, const json_t *filter, const char *column, int64_t *most,
                 struct error *err)
{
    bool changes = text_equal(column, "action"); /* that index has all of them, and nothing else */
    AUTO_FREE char *sql =
        mem_printf("SELECT count(*) FROM (SELECT 1 FROM audit INDEXED BY audit_by_%s"
                   " WHERE %s %s LIMIT ?2)",
                   column, column, changes ? "IS NOT NULL" : "= ?1");

    return db_int(db, most, err, sql, doc_text(filter, column), *most);
}

/* Whether several filters are given, and audit_by_time has the columns of them all. */
static bool suits_time_index(const json_t *filter)
{
    unsigned given = 0;

    FIELD_EACH (at, column_filters)
        given += doc_get(filter, at.field.name) != NULL;
    return given > 1 && !doc_get(filter, "run") && !doc_get(filter, "conversation");
}

/* SQLite has no statistics on single values, so it can't know which index narrows the most. */
static const char *choose_index(struct db *db, const json_t *filter, struct error *err)
{
    const char *best = NULL;
    int64_t fewest = PROBE_LIMIT;

    for (size_t i = 0; i < COUNT_OF(indexed); i++) {
        int64_t count = fewest;

        if (text_equal(indexed[i], "action") ? !asks_for_actions(filter)
                                             : !doc_get(filter, indexed[i]))
            continue;
        if (probe(db, filter, indexed[i], &count, err) < 0)
            return NULL;
        if (!best || count < fewest) {
            best = indexed[i];
            fewest = count;
        }
    }
    /* Filters that are each common may seldom be true together, and then the search is long. */
    return !best || (fewest == PROBE_LIMIT && suits_time_index(filter)) ? "time" : best;
}

/* Only names from the tables above go into the text; every value is bound. */
struct statement {
    struct buf sql;
    struct db_value values[MAX_ARGUMENTS];
    size_t count;
};

static void add(struct statement *statement, const char *sql, struct db_value value)
{
    buf_puts(&statement->sql, sql);
    statement->values[statement->count++] = value;
}

static void add_equality(struct statement *statement, const json_t *filter, const char *column)
{
    if (!doc_get(filter, column))
        return;
    buf_printf(&statement->sql, " AND %s", column);
    add(statement, " = ?", db_text(doc_text(filter, column)));
}

/* The cursor is "TIME.ID". */
static void add_period(struct statement *statement, const json_t *filter, const struct page *page)
{
    const char *dot = strchr(page->after, '.');
    int64_t last_ms = page->before_number;

    if (doc_get(filter, "until") && doc_time_ms(filter, "until") <= last_ms)
        last_ms = doc_time_ms(filter, "until") - 1;
    add(statement, " AND created_at BETWEEN ?", db_integer(doc_time_ms(filter, "since")));
    add(statement, " AND ?", db_integer(last_ms));
    add(statement, " AND (created_at < ?", db_integer(page->before_number));
    add(statement, " OR id < ?)", db_integer(dot ? strtoll(dot + 1, NULL, 10) : 0));
}

static json_t *select_records(struct db *db, const char *verb, const json_t *filter,
                              const struct page *page, struct error *err)
{
    struct statement statement = {.sql = BUF_INIT(4096)};
    const char *index = choose_index(db, filter, err);
    AUTO_FREE char *sql = NULL;

    if (!index)
        return NULL;
    buf_printf(&statement.sql, "%s ", verb);
    FIELD_EACH (at, audit_read_record_fields)
        buf_printf(&statement.sql, "%s, ", at.field.name);
    buf_printf(&statement.sql,
               "created_at || '.' || id AS cursor FROM audit INDEXED BY audit_by_%s WHERE TRUE",
               index);
    /* SQLite checks them in this order, so those that most records pass come last. */
    FIELD_EACH (at, column_filters)
        add_equality(&statement, filter, at.field.name);
    add_equality(&statement, filter, "workspace");
    add_period(&statement, filter, page);
    if (asks_for_actions(filter))
        buf_puts(&statement.sql, " AND action IS NOT NULL");
    add(&statement, " ORDER BY created_at DESC, id DESC LIMIT ?", db_integer(page->fetch));
    sql = buf_take(&statement.sql);
    return db_query_rows(db, (struct db_query){sql, statement.values, statement.count}, err);
}

json_t *audit_read_records(struct db *db, const json_t *filter, const struct page *page,
                           struct error *err)
{
    return select_records(db, "SELECT", filter, page, err);
}

json_t *audit_read_plan(struct db *db, const json_t *filter, struct error *err)
{
    return select_records(db, "EXPLAIN QUERY PLAN SELECT", filter, &(struct page){0}, err);
}

/* The cursor is the workspace and the user, with a tab, which no id holds, between them. */
#define USAGE(user, after, group)                                                               \
    "SELECT workspace, " user " AS user, sum(runs) AS runs, sum(refused) AS refused,"           \
    " sum(duration_ms) AS duration_ms, workspace || char(9) || usage.user AS cursor FROM usage" \
    " WHERE workspace BETWEEN max(?1, ifnull(?3, '')) AND ifnull(?3, x'') AND " after           \
    " AND day >= ?4 AND day < ?5 GROUP BY " group " ORDER BY " group " LIMIT ?6"

json_t *audit_read_usage(struct db *db, const json_t *filter, const struct page *page,
                         struct error *err)
{
    /* Any blob, such as x'', sorts after all text. */
    static const char by_user[] =
        USAGE("nullif(user, '')", "(workspace > ?1 OR usage.user > ?2)", "workspace, usage.user");
    static const char by_workspace[] = USAGE("NULL", "workspace > ?1", "workspace");
    size_t split = strcspn(page->after, "\t");
    int64_t end_day = INT64_MAX;

    if (doc_get(filter, "until"))
        end_day = (doc_time_ms(filter, "until") + DAY_MS - 1) / DAY_MS;
    return db_rows(db, err, text_equal(doc_text(filter, "by"), "user") ? by_user : by_workspace,
                   DB_BYTES(page->after, split), page->after + split + (page->after[split] != '\0'),
                   doc_text(filter, "workspace"), doc_time_ms(filter, "since") / DAY_MS, end_day,
                   page->fetch);
}
