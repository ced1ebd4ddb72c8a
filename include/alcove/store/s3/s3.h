/*
 * One bucket of an S3-compatible store. Each request carries a whole, small object, is checked from
 * end to end, and is tried a few times. No error holds the store's address or a credential.
 */
#pragma once

#include <stdatomic.h>

#include "alcove/schema/field.h"

#define S3_SUM_LENGTH 64 /* SHA-256 in hex */
#define S3_SUM_SIZE (S3_SUM_LENGTH + 1)
#define S3_KEY_SIZE 512

/* The codes of its errors: 503 for what may pass, and 502 for bytes that are not as written. */
#define S3_UNAVAILABLE "storage_unavailable"
#define S3_DAMAGED "storage_damaged"

struct s3;

extern const struct field s3_fields[];

/* What the table can't tell line by line. `section` is its name in the configuration file. */
int s3_check_options(const json_t *options, const char *section, struct error *err);
/* The URL and the bucket as one text, which the caller frees; NULL if `options` names no store. */
char *s3_address_of(const json_t *options);

/* NULL if `options` names no store. `ca_pem`, if any, is trusted beside the host's authorities. */
struct s3 *s3_new(const json_t *options, const char *ca_pem);
void s3_free(struct s3 *s3);
DEFINE_AUTO(struct s3 *, s3_free);
const char *s3_address(const struct s3 *s3);

/*
 * From now on, once the store is found to be down, requests fail at once until a thread of its own
 * finds it back. With `*stopping`, a request is not tried again and not waited for long.
 */
int s3_watch(struct s3 *s3, const atomic_bool *stopping, struct error *err);
/* Fails while it is known to be down. */
int s3_check_up(struct s3 *s3, struct error *err);

/* A key has only letters, digits and "/._-". Returns once the store has shown that it has them. */
int s3_put(struct s3 *s3, const char *key, const void *bytes, size_t length, char sum[S3_SUM_SIZE],
           struct error *err);
/* Gives 0 if there is none. It must have that length, and unless `sum` is NULL, that sum. */
int s3_get(struct s3 *s3, const char *key, void *bytes, size_t length, const char *sum,
           struct error *err);
/* A missing one is no error. */
int s3_delete(struct s3 *s3, const char *key, struct error *err);
