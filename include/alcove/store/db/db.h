/*
 * The database. A `struct db *` is either the whole of it, on which each statement stands alone,
 * or a transaction from db_begin(). The queries take both:
 *
 *     AUTO_TX struct db *tx = db_begin(service->db, err);
 *
 *     if (!tx || db_exec(tx, err, "UPDATE runs SET status = ? WHERE id = ?", status, id) < 0)
 *         return -1;
 *     return db_commit(tx, DB_DURABLE, err);
 *
 * Arguments are bound by their C type: strings, integers and bool, double, json_t * (as its text)
 * and DB_BYTES(). A NULL pointer is NULL.
 *
 * A row is a JSON object. A column declared `JSON TEXT` arrives parsed, one declared BOOLEAN as
 * true or false, and an integer whose name ends in `_at` as an RFC 3339 time (select it AS another
 * name for the milliseconds).
 */
#pragma once

#include "alcove/schema/doc.h"
#include <stddef.h>

#define DB_FILE "alcove.db"

struct db;

/* Opens DB_FILE in the current directory, which must stay current, and migrates it. */
struct db *db_open(struct error *err);
void db_close(struct db *db);
DEFINE_AUTO(struct db *, db_close);

enum db_durability {
    DB_FAST,    /* survives the process */
    DB_DURABLE, /* survives the machine, as does everything committed before it */
};

/* Takes the one writer. Until the commit, this thread must write through the result alone. */
struct db *db_begin(struct db *db, struct error *err);
/* Releases the writer, whatever the outcome. */
int db_commit(struct db *tx, enum db_durability durability, struct error *err);
/* Rolls back what was not committed, and frees the transaction. */
void db_end(struct db *tx);
DEFINE_AUTO(struct db *, db_end);
#define AUTO_TX AUTO(db_end)

/* Gives the number of rows changed. */
#define db_exec(db, err, ...) db_query_exec(db, DB_QUERY(__VA_ARGS__), err)
/* These two give 1 and set the output from the first row, or 0 with none.  */
#define db_row(db, row, err, ...) db_query_row(db, DB_QUERY(__VA_ARGS__), row, err)
#define db_int(db, value, err, ...) db_query_int(db, DB_QUERY(__VA_ARGS__), value, err)
/* Gives 1 if there is a row, or 0. */
#define db_exists(db, err, ...) db_int(db, &(int64_t){0}, err, __VA_ARGS__)
/* Gives an array of all the rows, or NULL. */
#define db_rows(db, err, ...) db_query_rows(db, DB_QUERY(__VA_ARGS__), err)

/* Gives what replaces a JSON value, or NULL to keep it. */
typedef json_t *db_rewrite_fn(void *data, json_t *value);
/* In a transaction, runs an UPDATE that may call this function as rewrite(column). */
int db_rewrite(struct db *tx, const char *update, db_rewrite_fn *rewrite, void *data,
               struct error *err);
/* Makes every commit durable, and empties the log of old pages. Gives 0 if readers prevent that. */
int db_flush(struct db *db, struct error *err);

#define DB_INSTANCE_SIZE 64
/* Gives a text that no copy of the database's file has. */
int db_identify(char instance[DB_INSTANCE_SIZE], struct error *err);

/* Text that may hold NUL. */
#define DB_BYTES(bytes, size) ((struct db_value){DB_TEXT, .text = (bytes), .length = (size)})

/* What the macros stand for; of use by itself where a statement is put together at run time. */

struct db_value {
    enum {
        DB_NULL,
        DB_INTEGER,
        DB_REAL,
        DB_TEXT,
        DB_JSON
    } type;
    union {
        int64_t integer;
        double real;
        const char *text;
        const json_t *json;
    };
    size_t length;
};

struct db_query {
    const char *sql;
    const struct db_value *values;
    size_t count;
};

int db_query_exec(struct db *db, struct db_query query, struct error *err);
int db_query_row(struct db *db, struct db_query query, json_t **row, struct error *err);
int db_query_int(struct db *db, struct db_query query, int64_t *value, struct error *err);
json_t *db_query_rows(struct db *db, struct db_query query, struct error *err);

struct db_value db_text(const char *text);
/* NULL for the empty string too. */
struct db_value db_nonempty(const char *text);
struct db_value db_json(const json_t *json);
struct db_value db_integer(int64_t integer);
struct db_value db_real(double real);
struct db_value db_same(struct db_value value);

/* clang-format off */
#define DB_VALUE(value) _Generic((value),                      \
    char *: db_text, const char *: db_text, void *: db_text,   \
    json_t *: db_json, const json_t *: db_json,                \
    double: db_real, struct db_value: db_same, default: db_integer)(value)

/* Applies DB_VALUE to each of up to 40 arguments: every rescan takes one more. */
#define DB_EACH(first, ...) DB_VALUE(first), __VA_OPT__(DB_EACH_AGAIN DB_PARENS (__VA_ARGS__))
#define DB_EACH_AGAIN() DB_EACH
#define DB_PARENS ()
#define DB_SCAN(...) DB_SCAN9(DB_SCAN9(DB_SCAN9(__VA_ARGS__)))
#define DB_SCAN9(...) DB_SCAN3(DB_SCAN3(DB_SCAN3(__VA_ARGS__)))
#define DB_SCAN3(...) DB_SCAN1(DB_SCAN1(DB_SCAN1(__VA_ARGS__)))
#define DB_SCAN1(...) __VA_ARGS__
#define DB_VALUES(...) ((struct db_value[]){__VA_OPT__(DB_SCAN(DB_EACH(__VA_ARGS__))) {0}})
#define DB_QUERY(sql, ...) ((struct db_query){sql, DB_VALUES(__VA_ARGS__), \
    sizeof(DB_VALUES(__VA_ARGS__)) / sizeof(struct db_value) - 1})
/* clang-format on */
