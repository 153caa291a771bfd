/* ticket.h: all that an outpost is told when it starts: where the server is, and the key to its
 * gang.
 *
 * Its text is one line: "trainyard-ticket 1 HOST PORT GANG PORTS KEY". A gang's key follows from
 * the site's, so the server can answer the outposts of a gang that it has long forgotten. */
#pragma once
#include "platform/executor/names.h"

#define TICKET_MAX_BYTES 640
#define DOCTOR_GANG "doctor" /* whose ticket is good only for asking what nodes should have */

struct host_port {
    char host[256]; /* without brackets */
    unsigned port;
};

struct host_port_text {
    char text[272];
};

/* HOST, HOST:PORT, [IPV6]:PORT or :PORT. It leaves what the text does not give as it was. */
bool host_port_parse(struct slice text, struct host_port *out);
struct host_port_text host_port_format(const struct host_port *address);

struct link_key {
    char text[65]; /* 256 bits, in hex */
};

/* Reads the site's key from that file, which it makes on first use. */
MUST_USE bool link_key_open(const char *path, struct link_key *key, struct err *err);
struct link_key link_key_derive(const struct link_key *site, const char *gang);

struct ticket {
    struct host_port server;
    char gang[NAME_MAX_BYTES + 1];
    unsigned port_count; /* that each outpost is to set aside */
    struct link_key key;
};

struct ticket_text {
    char text[TICKET_MAX_BYTES];
};

struct ticket_text ticket_format(const struct ticket *ticket); /* with its newline */
MUST_USE bool ticket_parse(struct slice text, struct ticket *ticket, struct err *err);
