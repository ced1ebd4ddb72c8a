#include "alcove/service/secrets/account_fields.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/mask/variable_name.h"
#include <string.h>

static int check_variable(json_t **value, struct error *err)
{
    return variable_name_check_key("", json_string_value(*value), err);
}

static int check_username(json_t **value, struct error *err)
{
    return strchr(json_string_value(*value), ':') ? error_field(err, "", "must have no \":\"") : 0;
}

/* clang-format off */
const struct field account_fields[] = {
    FIELD("name", ID, "What the conversation calls it.", .flags = FIELD_READ_ONLY),
    FIELD("description", STRING, "What the model should know of it.", .max = 2000,
          .flags = FIELD_NULLABLE),
    FIELD("value", STRING, "The token or password. It is never shown again.", .min = 1,
          .max = SECRET_MAX_BOUND_BYTES, .flags = FIELD_WRITE_ONLY | FIELD_SEALED),
    FIELD("hosts", LIST, "Where it signs in. The network policy must allow them too.", .min = 1,
          .max = SECRET_MAX_HOSTS, .item = &egress_fields_entry, .flags = FIELD_REQUIRED),
    FIELD("scheme", ENUM, "How a request with no login is signed: `auto` is `basic` for git and "
          "`bearer` for other clients.", .choices = FIELD_CHOICES("auto", "basic", "bearer"),
          .fallback = "\"auto\""),
    FIELD("username", STRING, "For `basic`.", .max = 256, .check = check_username,
          .fallback = "\"x-access-token\"", .flags = FIELD_PRINTABLE),
    FIELD("variable", STRING, "A variable in which runs get its placeholder, for clients that "
          "insist on a token.", .check = check_variable, .flags = FIELD_NULLABLE),
    FIELD("user", ID, "Whose it is; null if it is the conversation's own.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("active", BOOL, "False for a person's, once the conversation is shared.",
          .flags = FIELD_READ_ONLY),
    FIELD("updated_at", TIME, "When it was last set.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Account"),
};
/* clang-format on */
