#include <openssl/evp.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/crypto/token.h"
#include "alcove/net/host.h"
#include "alcove/service/network/port_connection.h"
#include "alcove/service/network/preview_address.h"
#include "alcove/service/tenancy/conversation.h"
#include "alcove/service/tenancy/run_permission.h"
#include <string.h>

#define KEY_PURPOSE "preview labels"
#define MOST_TOLD 1024 /* past which they are all forgotten */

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
    unsigned char key[SHA256_BYTES];
    int length = 0;
    bool done;

    token_mac(service->link_key, KEY_PURPOSE, strlen(KEY_PURPOSE), key);
    done = cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_ecb(), NULL, key, NULL, encrypt) &&
           EVP_CIPHER_CTX_set_padding(cipher, 0) &&
           EVP_CipherUpdate(cipher, to, &length, from, sizeof(struct label));

    explicit_bzero(key, sizeof(key));
    return done && length == sizeof(struct label);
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

int preview_address_refuse_protected(struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, "protected",
                     "previews are closed while a protected turn or conversation holds documents "
                     "that may not leave");
}

int preview_address_not_found(struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "preview_not_found",
                     "there is no such preview; ask its conversation for the address again");
}

int64_t preview_address_admit(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_RUN_PERMISSION struct run_permission permission = {0};
    AUTO_CONVERSATION struct conversation *row = NULL;
    struct caller nobody = {0};
    int protected, found = conversation_load_serial(service->db, conversation, &row, err);

    if (found <= 0)
        return found < 0 ? -1 : preview_address_not_found(err);
    if ((protected = conversation_is_protected(service->db, conversation, err)) != 0)
        return protected < 0 ? -1 : preview_address_refuse_protected(err);

    TEXT_COPY(nobody.workspace, row->workspace);
    if (conversation_check_permission(service, service->db, &nobody, row, true, &permission, err) <
        0)
        return -1;
    return row->times_unshared;
}

static json_t *describe(const struct service *service, const struct label *label)
{
    AUTO_FREE char *authority = preview_address_authority(service);
    unsigned char sealed[sizeof(*label)];
    char text[ID_SIZE];

    if (!convert(service, true, label, sealed))
        id_random(sealed, sizeof(sealed)); /* an address that opens nothing */
    id_hex(sealed, sizeof(sealed), text);
    return json_pack("{s:i, s:o}", "port", (int)label->port, "url",
                     json_sprintf("%s://%u-%s.%s/", service->scheme, label->port, text, authority));
}

json_t *preview_address_list(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_JSON json_t *ports = port_connection_list_ports(service, conversation, err);
    int64_t generation =
        json_array_size(ports) ? preview_address_admit(service, conversation, err) : 0;
    json_t *items;

    if (!ports || generation < 0)
        return ports && err->kind == ERROR_FORBIDDEN ? json_array() : NULL;
    items = json_array();
    DOC_EACH (port, ports) {
        struct label label = {conversation, (uint32_t)generation,
                              (uint32_t)json_integer_value(port)};

        if (label.port != PORT_CONNECTION_DESKTOP)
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

json_t *preview_address_take_untold(const struct run *run, const json_t *ports)
{
    AUTO_SLOT struct sandbox_slot *slot =
        json_array_size(ports) ? slot_find(run->service, run->conversation) : NULL;
    struct sandbox *sandbox;
    json_t *untold;

    if (!slot)
        return json_deep_copy(ports);

    SLOT_LOCK(slot);

    if (!(sandbox = slot_sandbox(slot)))
        return json_deep_copy(ports);
    if (!sandbox->previews_told)
        sandbox->previews_told = json_object(); /* the run that told each URL */
    if (json_object_size(sandbox->previews_told) > MOST_TOLD)
        json_object_clear(sandbox->previews_told);
    untold = json_array();
    DOC_EACH (port, ports) {
        const json_t *teller = json_object_get(sandbox->previews_told, doc_text(port, "url"));

        if (teller && !text_equal(json_string_value(teller), run->id))
            continue;
        json_object_set_new(sandbox->previews_told, doc_text(port, "url"), json_string(run->id));
        json_array_append(untold, port);
    }
    return untold;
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

int preview_address_resolve(struct service *service, const struct preview_name *name,
                            int64_t *conversation, int64_t *generation, struct error *err)
{
    unsigned char sealed[sizeof(struct label)];
    struct label label;
    int found = 0;

    if (OPENSSL_hexstr2buf_ex(sealed, sizeof(sealed), NULL, name->label, '\0') &&
        convert(service, false, sealed, &label) && label.port == name->port)
        found = db_exists(service->db, err,
                          "SELECT 1 FROM conversations WHERE serial = ? AND times_unshared = ?",
                          label.conversation, (int64_t)label.generation);
    if (found <= 0)
        return found < 0 ? -1 : preview_address_not_found(err);
    *conversation = label.conversation;
    *generation = label.generation;
    return 0;
}
