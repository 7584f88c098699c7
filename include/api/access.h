/* How the commands reach an agent's guarded routes. serve/auth.h explains tickets. */
#pragma once

/* The proxy drops Authorization, and keeps this. */
#define PL_TICKET_HEADER "Plimsoll-Ticket"
/* A pod's UID follows, or else the prefix below and a node's name. */
#define PL_TICKET_AUDIENCE "plimsoll.dev/files/"
#define PL_TICKET_NODE_PREFIX "node/"

/* In the agent's own container, where only the node's root can reach it. */
#define PL_SERVER_SOCKET "/dev/shm/plimsoll.sock"
