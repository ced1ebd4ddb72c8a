#include "gateway/dns/fake_ip.h"

#include <stdlib.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define FIRST_ADDRESS 0xc6120001U /* 198.18.0.1 */
#define ADDRESS_COUNT 131070U

static struct address address_of(uint64_t serial)
{
    return address_from_v4(FIRST_ADDRESS + (uint32_t)(serial % ADDRESS_COUNT));
}

struct address fake_ip_assign(struct fake_ips *names, const char *name)
{
    char **entry;

    /* A name in the older half is issued anew, lest it be forgotten just after it was answered. */
    for (uint64_t age = 1; age <= names->issued && age <= FAKE_IP_MAX / 2; age++)
        if (text_equal(names->ring[(names->issued - age) % FAKE_IP_MAX], name))
            return address_of(names->issued - age);
    if (names->issued < FAKE_IP_MAX) {
        names->ring = mem_resize(names->ring, names->issued + 1, sizeof(*names->ring));
        names->ring[names->issued] = NULL;
    }
    entry = &names->ring[names->issued % FAKE_IP_MAX];
    free(*entry);
    *entry = mem_strdup(name);
    return address_of(names->issued++);
}

struct host fake_ip_find(const struct fake_ips *names, const struct address *address)
{
    uint32_t index = address_to_v4(address) - FIRST_ADDRESS;
    uint64_t age = (names->issued + ADDRESS_COUNT - index) % ADDRESS_COUNT;
    struct host host = {0};

    if (!address_is_v4(address) || index >= ADDRESS_COUNT || age == 0 || age > FAKE_IP_MAX ||
        age > names->issued)
        return host_from_address(address);
    TEXT_COPY(host.text, names->ring[(names->issued - age) % FAKE_IP_MAX]);
    return host;
}

void fake_ip_release(struct fake_ips *names)
{
    for (uint64_t i = 0; i < names->issued && i < FAKE_IP_MAX; i++)
        free(names->ring[i]);
    free(names->ring);
    *names = (struct fake_ips){0};
}
