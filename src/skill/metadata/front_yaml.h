/* YAML as JSON, within limits. Every scalar is a string, so that `version: 1.10` stays 1.10. */
#pragma once

#include "alcove/schema/doc.h"

#define FRONT_YAML_MAX_DEPTH 32
/* Of a document with its aliases written out: each value counts 8, and text its bytes. */
#define FRONT_YAML_MAX_WEIGHT (1U << 20)

/*
 * Gives 1 and the first document. For invalid YAML it gives 0, with the reason in `err`. Past a
 * limit it fails with `yaml_too_large`. `weight` is added to, so that several can share the limit.
 */
int front_yaml_parse(const char *text, size_t length, size_t *weight, json_t **value,
                     struct error *err);
