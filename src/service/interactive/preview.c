#include "alcove/service/interactive/preview.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_override.h"
#include "alcove/net/host.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/interactive/desktop.h"
#include "alcove/service/lifecycle/protect.h"
#include "alcove/service/tenancy/conversation.h"

#define KEY_PURPOSE "preview labels"
#define CONFIRM_MS 1000

/* One block of AES. A guess opens something with the odds of the previews that exist in 2^128. */
struct label {
    int64_t conversation;
    uint32_t generation;
    uint32_t port;
};

_Static_assert(sizeof(struct label) == ID_LENGTH / 2, "a label is one block");

DEFINE_AUTO(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free);

const struct field preview_address_fields[] = {
    FIELD("port", INT, "A port that a process listens on."),
    FIELD("url", STRING, "Where a browser reaches it. It needs no key."),
    FIELD_END_AS("Port"),
};

static bool convert(const struct service *service, bool encrypt, const void *from, void *to)
{
    AUTO(EVP_CIPHER_CTX_free) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    unsigned char key[EVP_MAX_MD_SIZE];
    int length = 0;
    bool done = cipher &&
                HMAC(EVP_sha256(), service->link_key, sizeof(service->link_key),
                     (const unsigned char *)KEY_PURPOSE, strlen(KEY_PURPOSE), key, NULL) &&
                EVP_CipherInit_ex(cipher, EVP_aes_256_ecb(), NULL, key, NULL, encrypt) &&
                EVP_CIPHER_CTX_set_padding(cipher, 0) &&
                EVP_CipherUpdate(cipher, to, &length, from, sizeof(struct label));

    explicit_bzero(key, sizeof(key));
    return done && length == sizeof(struct label);
}

const char *preview_scheme(const struct service *service)
{
    return options_scheme(service->options);
}

char *preview_address_authority(const struct service *service)
{
    const char *known = doc_text(service->options, "public_url");
    const char *domain = doc_text(service->options, "previews.domain");
    const char *authority = known ? strstr(known, "//") : NULL;
    uint16_t port = known ? 0 : service->api_port;
    struct host host;

    if (authority)
        host_parse_authority(authority + 2, strcspn(authority + 2, "/"), &host, &port);
    return port ? mem_printf("%s:%u", domain, port) : mem_strdup(domain);
}

static int refuse_protected(struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, "protected",
                     "previews are closed while a protected turn or conversation holds documents "
                     "that may not leave");
}

static int not_found(struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "preview_not_found",
                     "there is no such preview; ask its conversation for the address again");
}

/* Gives the generation of its addresses if its previews are open, or -1. */
static int64_t admit(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_RUN_PERMISSION struct run_permission permit = {0};
    AUTO_JSON json_t *row = NULL;
    struct run_permission_question question;
    struct caller nobody = {0};
    int protected, found = db_row(service->db, &row, err,
                                  "SELECT * FROM conversations WHERE serial = ?", conversation);

    if (found <= 0)
        return found < 0 ? -1 : not_found(err);
    if ((protected = conversation_is_protected(service->db, conversation, err)) != 0)
        return protected < 0 ? -1 : refuse_protected(err);
    question = conversation_question(row);
    question.any_channel = true;
    TEXT_COPY(nobody.workspace, doc_text(row, "workspace"));
    if (run_permission_ask(service, service->db, &nobody, &question, &permit, err) < 0 ||
        run_permission_enforce(&permit, err) < 0)
        return -1;
    return doc_int(row, "times_unshared");
}

static json_t *describe(const struct service *service, const struct label *label)
{
    AUTO_FREE char *authority = preview_address_authority(service);
    unsigned char sealed[sizeof(*label)];
    char text[ID_SIZE];

    if (!convert(service, true, label, sealed))
        id_random(sealed, sizeof(sealed)); /* an address that opens nothing */
    id_hex(sealed, sizeof(sealed), text);
    return json_pack(
        "{s:i, s:o}", "port", (int)label->port, "url",
        json_sprintf("%s://%u-%s.%s/", preview_scheme(service), label->port, text, authority));
}

json_t *preview_address_list(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_JSON json_t *ports = port_connection_list_ports(service, conversation, err);
    int64_t generation = json_array_size(ports) ? admit(service, conversation, err) : 0;
    const json_t *port;
    json_t *items;
    size_t i;

    if (!ports || generation < 0)
        return ports && err->kind == ERROR_FORBIDDEN ? json_array() : NULL;
    items = json_array();
    json_array_foreach (ports, i, port) {
        struct label label = {conversation, (uint32_t)generation,
                              (uint32_t)json_integer_value(port)};

        if (label.port != DESKTOP_PORT)
            json_array_append_new(items, describe(service, &label));
    }
    return items;
}

void preview_address_note_ports(struct run *run)
{
    struct error err; /* the run is worth more than its list; the ports route tells the cause */
    json_t *ports = preview_address_list(run->service, run->conversation, &err);

    if (ports)
        run_note(run, "ports", ports);
}

bool preview_address_parse(const struct service *service, const char *authority,
                           struct preview_name *name)
{
    struct host host;
    const char *label;
    uint16_t port;

    if (!authority || !host_parse_authority(authority, strlen(authority), &host, &port) ||
        !(label = strchr(host.text, '-')) || *host.text == '0' ||
        !host_parse_port(host.text, (size_t)(label - host.text), &name->port))
        return false;
    label++;
    TEXT_COPY(name->label, label);
    return id_valid(name->label) && label[ID_LENGTH] == '.' &&
           text_equal(label + ID_LENGTH + 1, doc_text(service->options, "previews.domain"));
}

static int resolve(struct service *service, const struct preview_name *name,
                   struct e2b_token_entry *entry, struct error *err)
{
    unsigned char sealed[sizeof(struct label)];
    struct label label;
    int found = 0;

    if (OPENSSL_hexstr2buf_ex(sealed, sizeof(sealed), NULL, name->label, '\0') &&
        convert(service, false, sealed, &label) && label.port == name->port)
        found = db_int(service->db, &(int64_t){0}, err,
                       "SELECT 1 FROM conversations WHERE serial = ? AND times_unshared = ?",
                       label.conversation, (int64_t)label.generation);
    if (found <= 0)
        return found < 0 ? -1 : not_found(err);
    *entry = (struct e2b_token_entry){label.conversation, label.generation, ""};
    return 0;
}

int64_t preview_find_conversation(struct service *service, const struct preview_name *name,
                                  struct error *err)
{
    AUTO_JSON json_t *rental = e2b_sandbox_load(service->db, name->label, err);
    struct e2b_token_entry entry;

    if (rental)
        return doc_int(rental, "serial");
    if (err->kind == ERROR_NOT_FOUND && resolve(service, name, &entry, err) == 0)
        return entry.conversation;
    return err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

/* With no sandbox there is no configuration, which reads as a policy that allows nothing. */
struct egress *preview_load_policy(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_JSON json_t *config = slot_live_config(service, conversation), *rental = NULL;
    AUTO(egress_free)
    struct egress *policy = egress_fields_read(doc_get(config, "network"), "network", err);

    if (!policy || db_row(service->db, &rental, err,
                          "SELECT narrowing FROM rentals WHERE conversation = ?", conversation) < 0)
        return NULL;
    if (rental && !(policy->override = egress_override_read(doc_get(rental, "narrowing"), err)))
        return NULL;
    return TAKE(policy);
}

static int check_terms(struct service *service, struct preview *preview, struct error *err)
{
    const struct e2b_token_entry *entry = &preview->entry;
    int64_t generation = admit(service, entry->conversation, err);

    if (generation != entry->generation)
        return generation < 0 ? -1 : not_found(err);
    if (*entry->token && e2b_token_check(service, preview->name.label, E2B_TOKEN_TRAFFIC,
                                         entry->token, &(struct caller){0}, err) < 0)
        return -1;
    preview->confirmed_at = clock_mono_ms();
    return 0;
}

int preview_begin(struct service *service, const struct preview_name *name, const char *token,
                  struct preview *preview, struct error *err)
{
    int rented;

    *preview = (struct preview){.name = *name};
    rented = e2b_token_reach_port(service, name->label, name->port, token, &preview->entry, err);
    if (rented < 0 || (!rented && resolve(service, name, &preview->entry, err) < 0) ||
        check_terms(service, preview, err) < 0)
        return -1;
    return port_connection_begin(service, preview->entry.conversation, name->port, &preview->visit,
                                 err);
}

int preview_confirm(struct preview *preview, struct error *err)
{
    const struct sandbox_slot *slot = preview->visit.lease.slot;

    if (slot->network_closed)
        return refuse_protected(err);
    if (clock_mono_ms() < preview->confirmed_at + CONFIRM_MS)
        return 0;
    return check_terms(slot->service, preview, err);
}
