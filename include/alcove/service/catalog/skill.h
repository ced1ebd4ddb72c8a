/*
 * A workspace's catalogue of skills. One version of a skill is given as an object with:
 *
 *     skill, serial    the serials of its rows in `skills` and `skill_versions`
 *     name, title      the name is a safe file name: lower-case letters of any script, digits, "-"
 *     version          counted from 1
 *     description, source, warnings, size, file_count, created_at
 *     keys             [{name, required, description, source}]: declared, or the administrator's
 *     suggested_keys   the same for other variables that its scripts read
 *     scripts          [{path, language, description, arguments}]
 *     front_matter     as JSON, in which every scalar is a string; `metadata` is always an object
 *     blob, hash       its files as a tar archive in service->blobs, and that archive's SHA-256
 *
 * The archive is made here. Its paths are relative to the skill's folder, SKILL.md is spelt so,
 * scripts are executable, and its only links are symbolic ones that stay inside.
 */
#pragma once

#include "alcove/service/tenancy/resource.h"

#define SKILL_LATEST 0

extern const struct field skill_fields[], skill_version_fields[], skill_script_fields[];
extern const struct resource skill_resource;

/* These fail with `skill_not_found`. */
json_t *skill_load(struct db *db, const char *workspace, const char *name, int64_t version,
                   struct error *err);
json_t *skill_load_serial(struct db *db, int64_t serial, struct error *err);
/* SKILL.md without its front matter, of the version with this serial. The caller frees it. */
char *skill_instructions(struct db *db, int64_t serial, struct error *err);

/* The rows of a page, newest first. `skill` is the serial of the skill. */
json_t *skill_list_versions(struct db *db, int64_t skill, const struct page *page,
                            struct error *err);
